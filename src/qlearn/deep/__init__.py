"""The one deep learner behind DQN and DRQN."""
