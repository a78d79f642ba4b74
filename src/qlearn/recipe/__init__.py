"""Every choice that is made for the user, each with its reason. docs/recipe.md has the rules."""
