"""A few drawing strokes around a movable origin."""

from dataclasses import dataclass

from PIL import ImageDraw

_OUTLINE = "#3b3430"


@dataclass(frozen=True)
class Pen:
    """Draws in units of `scale` pixels from (x, y); y grows downwards."""

    draw: ImageDraw.ImageDraw
    x: float
    y: float
    scale: float

    def moved(self, x: float, y: float, scale: float = 1.0) -> "Pen":
        return Pen(self.draw, self.x + x * self.scale, self.y + y * self.scale, self.scale * scale)

    def box(self, colour: str, *corners: float, round_by: float = 4) -> None:
        self.draw.rounded_rectangle(
            self._points(corners), round_by * self.scale, colour, _OUTLINE, 2
        )

    def oval(self, colour: str, *corners: float) -> None:
        self.draw.ellipse(self._points(corners), colour, _OUTLINE, 2)

    def shape(self, colour: str, *corners: float) -> None:
        self.draw.polygon(self._points(corners), colour, _OUTLINE, 2)

    def line(self, colour: str, *points: float, width: float = 4) -> None:
        self.draw.line(self._points(points), colour, round(width * self.scale), "curve")

    def ring(self, colour: str, *corners: float, width: float = 6) -> None:
        self.draw.ellipse(self._points(corners), None, colour, round(width * self.scale))

    def _points(self, flat: tuple[float, ...]) -> list[tuple[float, float]]:
        return [
            (self.x + x * self.scale, self.y + y * self.scale)
            for x, y in zip(flat[::2], flat[1::2])
        ]
