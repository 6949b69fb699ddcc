"""Small tools that need no Django, so that the terminal's command can use them too."""
