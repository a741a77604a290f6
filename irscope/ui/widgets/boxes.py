"""Containers whose children cover them, so that Textual need not draw what lies under those."""

from textual import containers, widgets


class Container(containers.Container):
    BLANK = True


class Horizontal(containers.Horizontal):
    BLANK = True


class Vertical(containers.Vertical):
    BLANK = True


class ContentSwitcher(widgets.ContentSwitcher):
    BLANK = True
