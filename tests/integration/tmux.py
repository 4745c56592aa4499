"""tmux as a second opinion: a pane that takes the same input as a terminal of Corral's."""

import re
from dataclasses import dataclass

from terminals import keystroke

ATTRIBUTES = {1: "bold", 3: "italic", 4: "underline", 5: "blink", 7: "reverse", 9: "strike"}
LAYERS = {3: "foreground", 4: "background"}
KEY_NAMES = {"Backspace": "BSpace", "Delete": "DC"}

# A pane's title starts as the host's name.
FACTS = (
    "#{cursor_y} #{cursor_x} #{pane_width} #{cursor_flag} #{alternate_on} "
    "#{?#{==:#{pane_title},#{host}},,#{pane_title}}"
)


@dataclass
class Picture:
    """What both can say about a screen."""

    lines: list
    cursor: tuple
    cursor_visible: bool
    alternate_screen: bool
    title: str
    styles: list  # Each character that is not a blank, with its style.

    @classmethod
    def of(cls, screen):
        """From a Screen that has its cells."""
        cells = [cell for row in screen.cells for cell in row.cells]
        return cls(
            list(screen.lines),
            (screen.cursor.row, screen.cursor.column),
            screen.cursor.visible,
            screen.alternate_screen,
            screen.title,
            [(each, style_of(cell)) for cell in cells for each in cell.text.replace(" ", "")],
        )


def style_of(cell):
    style = {name: True for name in ATTRIBUTES.values() if getattr(cell, name)}
    for layer in filter(cell.HasField, LAYERS.values()):
        colour = getattr(cell, layer)
        style[layer] = colour.index if colour.HasField("index") else colour.rgb
    return style


def restyle(style, parameters):
    """Applies one SGR sequence, of the kinds that `capture-pane -e` prints."""
    style, codes = dict(style), map(int, parameters.split(";"))
    for code in codes:
        tens, units = divmod(code, 10)
        if code == 0:
            style = {}
        elif tens == 0:
            style[ATTRIBUTES[code]] = True
        elif tens in (9, 10):
            style[LAYERS[tens - 6]] = 8 + units
        elif units == 9:
            style.pop(LAYERS[tens], None)
        elif units < 8:
            style[LAYERS[tens]] = units
        elif next(codes) == 5:
            style[LAYERS[tens]] = next(codes)
        else:
            style[LAYERS[tens]] = "#" + bytes(next(codes) for _ in range(3)).hex()
    return style


def unstyle(captured):
    """The lines and the styles in the output of `capture-pane -e`."""
    text, style, styles = "", {}, []
    for parameters, each in re.findall(r"\x1b\[([\d;]+)m|(.)", captured, re.DOTALL):
        text += each
        if parameters:
            style = restyle(style, parameters)
        elif each not in " \n":
            styles.append((each, style))
    return [line.rstrip(" ") for line in text.split("\n")], styles


class Tmux:
    """A server on a socket of its own, whose one pane runs with no sandbox."""

    def __init__(self, host, folder):
        self.host = host
        self.folder = folder
        self.socket = folder.with_suffix(".socket")

    def __call__(self, *arguments, **options):
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket]
        done = self.host.native(*tmux, *arguments, cwd=self.folder, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, argv, env, rows, columns):
        self(
            *["set", "-g", "status", "off", ";"],
            *["new-session", "-d", "-x", columns, "-y", rows, "env", "-i", *env, *argv],
        )

    def send(self, *keystrokes):
        for [(kind, value)] in map(dict.items, map(keystroke, keystrokes)):
            if kind == "key":
                self("send-keys", KEY_NAMES.get(value, value))
            else:
                # -p brackets it if the program has asked, and -r leaves its line ends alone.
                flag, data = ("-p", value.encode()) if kind == "paste" else ("-r", value)
                self("load-buffer", "-", ";", "paste-buffer", "-d", flag, input=data, text=False)

    def resize(self, rows, columns):
        self("resize-window", "-x", columns, "-y", rows)

    def picture(self):
        facts, captured = self("display", "-p", FACTS, ";", "capture-pane", "-ep").split("\n", 1)
        *numbers, title = facts.split(" ", 5)
        row, column, columns, visible, alternate = map(int, numbers)
        lines, styles = unstyle(captured.removesuffix("\n"))
        # After a character in the last column, tmux counts the cursor as beyond the edge.
        cursor = row, min(column, columns - 1)
        return Picture(lines, cursor, bool(visible), bool(alternate), title, styles)

    def close(self):
        if self.socket.exists():
            self("kill-server")
