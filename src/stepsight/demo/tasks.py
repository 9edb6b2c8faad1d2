"""The demo's tasks: what each step holds in the hand, and what it leaves on the table."""

from collections.abc import Callable
from dataclasses import dataclass

from stepsight.demo.canvas import Pen

Drawing = Callable[[Pen], None]


@dataclass(frozen=True)
class Step:
    text: str
    held: Drawing
    result: Drawing | None = None


@dataclass(frozen=True)
class Task:
    """`stages` come in order, and the steps within a stage in any order."""

    name: str
    stages: tuple[tuple[Step, ...], ...]


def cup(pen: Pen) -> None:
    pen.ring("#d9534f", 25, -12, 62, 26)
    pen.box("#d9534f", -40, -28, 40, 42, round_by=14)
    pen.oval("#fdfaf4", -40, -40, 40, -16)


def tea_bag(pen: Pen) -> None:
    pen.line("#6b5b4b", 0, -10, 8, -42, width=2)
    pen.box("#2e9e4f", 0, -54, 20, -38)
    pen.shape("#e9d9b4", -12, -12, 12, -12, 24, 2, 24, 40, -24, 40, -24, 2)
    pen.box("#7a5230", -17, 16, 17, 35)


def tea_tag(pen: Pen) -> None:
    pen.line("#6b5b4b", -10, -24, -18, 4, width=2)
    pen.box("#2e9e4f", -28, 2, -8, 22)


def kettle(pen: Pen) -> None:
    pen.ring("#222222", -26, -56, 30, 0)
    pen.shape("#aeb7bf", -30, 14, -64, -22, -54, -27, -26, -8)
    pen.box("#aeb7bf", -36, -26, 40, 36, round_by=26)
    pen.oval("#222222", -5, -36, 9, -24)
    pen.line("#58aee8", -61, -22, -72, 10, -74, 50)


def tea(pen: Pen) -> None:
    pen.oval("#8a4a1c", -34, -36, 34, -19)
    for x in (-14, 2, 18):
        pen.line("#ffffff", x, -44, x - 5, -54, x + 3, -64, x - 2, -74, width=3)


def lemon(pen: Pen) -> None:
    pen.oval("#f7d51d", -34, -34, 34, 34)
    pen.oval("#fdf3a7", -27, -27, 27, 27)
    for x, y in ((26, 0), (13, 23), (-13, 23)):
        pen.line("#e8bf0e", -x, -y, x, y, width=3)


def honey(pen: Pen) -> None:
    pen.box("#e89a1c", -30, -26, 30, 40, round_by=14)
    pen.box("#b5342c", -26, -40, 26, -24)
    pen.oval("#fff6dc", -18, -6, 18, 24)


def spoon(pen: Pen) -> None:
    pen.line("#8f99a3", -16, 20, 44, -48, width=9)
    pen.oval("#c9d1d8", -44, 8, -4, 50)


def bread(pen: Pen) -> None:
    pen.box("#a9682e", -52, -44, 52, 44, round_by=22)
    pen.box("#f5e2b8", -44, -36, 44, 37, round_by=17)


def butter_knife(pen: Pen) -> None:
    pen.shape("#cfd6dc", -62, 8, -48, -10, 10, -10, 10, 8)
    pen.box("#2c2622", 10, -10, 62, 6)
    pen.box("#ffe873", -46, -26, -14, -8)


def cheese(pen: Pen) -> None:
    pen.shape("#fbb917", 0, -42, 46, 0, 0, 42, -46, 0)
    for x, y in ((-18, -4), (8, -18), (6, 14), (24, 0)):
        pen.oval("#fff0b8", x - 5, y - 5, x + 5, y + 5)


def tomato(pen: Pen) -> None:
    pen.oval("#e0301e", -32, -28, 32, 30)
    pen.shape("#2f8f3a", 0, -20, -18, -18, -8, -28, -12, -38, 0, -31, 12, -38, 8, -28, 18, -18)


def lettuce(pen: Pen) -> None:
    for x, y in ((-22, 8), (22, 8), (-12, -16), (14, -16), (0, 10)):
        pen.oval("#6cc04a", x - 22, y - 22, x + 22, y + 22)
    pen.line("#d8f0b0", 0, 32, 0, -24, width=3)


def toothpick(pen: Pen) -> None:
    pen.line("#8a6a3a", 0, 20, 0, -62, width=4)
    pen.shape("#2f6fd0", 0, -62, 46, -46, 0, -30)


def pot(pen: Pen) -> None:
    pen.shape("#c8643c", -38, -8, 38, -8, 27, 50, -27, 50)
    pen.box("#d97a50", -45, -20, 45, -4)


def trowel(pen: Pen) -> None:
    pen.line("#1f7a4a", 10, -6, 58, -34, width=12)
    pen.shape("#9aa4ad", -58, 34, -24, -16, 10, -20, 20, 8, -6, 30)
    pen.oval("#4a2f1b", -36, -14, 8, 18)


def flower(pen: Pen) -> None:
    pen.line("#2f8f3a", 0, 36, 0, -20, width=5)
    pen.oval("#49ad4c", 0, 4, 30, 18)
    for x, y in ((0, -46), (16, -34), (10, -16), (-10, -16), (-16, -34)):
        pen.oval("#f06ba8", x - 11, y - 11, x + 11, y + 11)
    pen.oval("#ffd83d", -8, -37, 8, -21)


def watering_can(pen: Pen) -> None:
    pen.ring("#2a7fc4", 14, -26, 60, 22)
    pen.line("#2a7fc4", -22, 20, -62, -16, width=10)
    pen.box("#3c9be0", -28, -26, 34, 36, round_by=8)
    for x in (-82, -74, -66):
        pen.line("#8fd0ff", -66, -12, x, 40, width=2)


def name_tag(pen: Pen) -> None:
    pen.line("#8a6a3a", 0, 40, 0, -10, width=6)
    pen.box("#ffffff", -34, -38, 34, 0)
    for y in (-26, -13):
        pen.line("#444444", -24, y, 24, y, width=3)


def pebbles(pen: Pen) -> None:
    for x, y in ((-26, 8), (0, 12), (26, 8), (-13, -8), (14, -8)):
        pen.oval("#9c9c9c", x - 15, y - 11, x + 15, y + 11)


def placed(drawing: Drawing, x: float, y: float, scale: float) -> Drawing:
    return lambda pen: drawing(pen.moved(x, y, scale))


TASKS = (
    Task(
        "make tea",
        (
            (Step("set out a cup", cup, cup),),
            (Step("put in a tea bag", tea_bag, tea_tag), Step("pour in hot water", kettle, tea)),
            (
                Step("add a slice of lemon", lemon, placed(lemon, 34, -36, 0.6)),
                Step("add honey", honey, placed(honey, -72, 18, 0.65)),
            ),
            (Step("stir with a spoon", spoon, placed(spoon, 70, 36, 0.6)),),
        ),
    ),
    Task(
        "make a sandwich",
        (
            (Step("lay down a slice of bread", bread, bread),),
            (
                Step(
                    "spread butter", butter_knife, lambda pen: pen.oval("#ffe873", -38, -28, 38, 28)
                ),
            ),
            (
                Step("add cheese", cheese, placed(cheese, -18, 12, 0.8)),
                Step("add tomato", tomato, placed(tomato, 26, 16, 0.7)),
                Step("add lettuce", lettuce, placed(lettuce, 0, -24, 0.7)),
            ),
            (Step("pin it with a flag", toothpick, toothpick),),
        ),
    ),
    Task(
        "pot a flower",
        (
            (Step("set out a pot", pot, pot),),
            (
                Step(
                    "fill it with soil", trowel, lambda pen: pen.oval("#4a2f1b", -40, -32, 40, -10)
                ),
            ),
            (Step("plant the flower", flower, placed(flower, 0, -54, 0.9)),),
            (
                Step("cover the soil with pebbles", pebbles, placed(pebbles, -8, -22, 0.7)),
                Step("stick in a name tag", name_tag, placed(name_tag, 40, -40, 0.6)),
            ),
            (Step("water it", watering_can, lambda pen: pen.oval("#8fd0ff", -50, 48, 50, 60)),),
        ),
    ),
)
