"""A frozen vision-language model that says what the person in a picture is doing."""

import zlib
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from stepsight.device import device, precision, uses_int8
from stepsight.encoders.hub import locate
from stepsight.encoders.threads import map_in_threads, processor_threads
from stepsight.encoders.towers import Blocks, Weights

# The prompts of Fang et al., supplement G.
PROMPTS = (
    "Please describe human action in this image.",
    "What is the person doing in the image?",
    "What is the human action in this image?",
    "What is the purpose of the human in this image?",
    "What action is the person in the image currently engaged in?",
    "Can you infer the person's action from the image?",
)
# Left to itself a small model describes the scene or declines; begun so, it names an action.
_ANSWER_OPENING = "The person is"
_MAX_NEW_TOKENS = 16


def prompt_for(picture: Image.Image, seed: int) -> str:
    """A prompt drawn from the seed and the pixels, so a frame gets the same one everywhere."""
    return PROMPTS[zlib.crc32(f"{seed}:{zlib.crc32(picture.tobytes())}".encode()) % len(PROMPTS)]


class Captioner:
    """SmolVLM, LLaVA, or any other chat model that takes a picture."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.checkpoint = locate(name, revision)
        self._processor = self.checkpoint.load("AutoProcessor")
        self._processor.tokenizer.padding_side = "left"
        self._model = self.checkpoint.load("AutoModelForImageTextToText", dtype=precision())
        self._model.to(device())
        pictures = self._processor.image_processor
        if hasattr(pictures, "do_image_splitting"):
            # Tiles cost 17 times as much. Without them, scale straight to the final size.
            pictures.do_image_splitting = False
            pictures.size = pictures.max_image_size
        if device().type == "cpu" and self._model.config.model_type in ("idefics3", "smolvlm"):
            tower = self._model.model.vision_model
            tower.encoder = _PictureBlocks(tower)

    @torch.inference_mode()
    def describe(self, pictures: Sequence[Image.Image], seed: int) -> list[str]:
        """One sentence for each picture, decoded greedily in one batch."""
        inputs = self._processor(
            text=[self._chat(prompt_for(picture, seed)) for picture in pictures],
            images=[[picture] for picture in pictures],
            padding=True,
            return_tensors="pt",
        ).to(device(), self._model.dtype)
        tokenizer = self._processor.tokenizer
        full_stop = tokenizer.encode("done.", add_special_tokens=False)[-1]
        endings = torch.tensor(self._model.generation_config.eos_token_id or []).flatten().tolist()
        tokens = self._model.generate(
            **inputs,
            max_new_tokens=_MAX_NEW_TOKENS,
            do_sample=False,
            eos_token_id=[full_stop, *endings],
            pad_token_id=tokenizer.pad_token_id,
        )
        answers = tokenizer.batch_decode(
            tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
        return [f"{_ANSWER_OPENING} {answer.strip()}" for answer in answers]

    def _chat(self, prompt: str) -> str:
        question = {
            "role": "user",
            "content": [{"type": "image"}, {"type": "text", "text": prompt}],
        }
        chat = self._processor.apply_chat_template([question], add_generation_prompt=True)
        return f"{chat}{'' if chat[-1].isspace() else ' '}{_ANSWER_OPENING}"


class _PictureBlocks(nn.Module):
    """SmolVLM's picture tower is a SigLIP, and nine tenths of its work: run it as the encoder's."""

    def __init__(self, tower: Any) -> None:
        super().__init__()
        read = tower.state_dict(prefix="tower.").__getitem__
        self.blocks = Blocks(Weights(read, "tower", tower.config.to_dict(), uses_int8()))

    def forward(self, inputs_embeds: Tensor, **_: object) -> Any:
        """Untiled pictures are all square, so there is no padding to mask."""
        pictures = inputs_embeds.to(torch.float32, copy=True).split(1)
        states = list(map_in_threads(self.blocks, pictures, processor_threads()))
        return SimpleNamespace(last_hidden_state=torch.cat(states).to(inputs_embeds.dtype))


@cache
def captioner(name: str, revision: str | None = None) -> Captioner:
    """The captioner of this name or folder, loaded once a process."""
    return Captioner(name, revision)
