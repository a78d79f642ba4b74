"""The report of a table that plays a board game."""

import re

from pettingzoo.classic.tictactoe import tictactoe

import qlearn


def test_every_square_has_a_column_and_every_state_its_own_name(tmp_path):
    agent = qlearn.train(tictactoe.env, "q", steps=200)
    page = qlearn.report(agent, tmp_path / "report.html").read_text()
    assert re.findall(r'<th class="number">(\d)</th>', page) == list("012345678")
    states = re.findall(r"<tr><td>(\[[\d, ]+\])</td>", page)
    assert len(set(states)) == len(states) > 50
    assert "Self-play, for the first player" in page and "Random play: " not in page
    assert "moving first, step 0" in page and "moving second, step 0" in page
