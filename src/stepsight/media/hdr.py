"""HDR frames as an ordinary screen shows them. Read as they are, they look grey and washed out."""

from functools import cache

import numpy as np
from av.video.reformatter import ColorTrc

from stepsight.types import Array

TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
# Light, where paper white is 1, is kept as it is up to here and rolled off above.
_KNEE = 0.5


def tone_mapped(codes: Array, transfer: int) -> Array:
    """8-bit RGB from 16-bit BT.2020 RGB under the PQ or the HLG transfer of ITU-R BT.2100."""
    light = (_light(transfer)[codes] @ _BT2020_TO_BT709.T).clip(0)
    excess = (light - _KNEE).clip(0)
    light += excess * ((1 - _KNEE) / (1 - _KNEE + excess) - 1)
    shown: Array = (255 * light ** (1 / 2.2) + 0.5).astype(np.uint8)
    return shown


@cache
def _light(transfer: int) -> Array:
    """The light of each code, as a multiple of paper white's 203 nits."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (
            1 / 0.1593017578125
        )
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return np.asarray(nits / 203, np.float32)
