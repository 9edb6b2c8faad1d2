"""The fast paths of the frozen models, against transformers in float32."""

import csv
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from stepsight import StepsightError
from stepsight.device import has_vnni, uses_int8
from stepsight.encoders import DEFAULT_CAPTIONER, DEFAULT_ENCODER, DEFAULT_PHRASE_ENCODER
from stepsight.encoders.captions import Captioner
from stepsight.encoders.hub import locate
from stepsight.encoders.int8 import Int8Linear
from stepsight.encoders.pictures import PictureEncoder, picture_encoder
from stepsight.encoders.sentences import SentenceEncoder
from stepsight.encoders.siglip import Siglip
from stepsight.encoders.text_cache import cached_embeddings
from stepsight.encoders.threads import map_in_threads
from stepsight.files import cache_folder
from stepsight.media.picture import read_picture

needs_int8 = pytest.mark.skipif(not uses_int8(), reason="8-bit products are not in use here")
TEXTS = ["Pour the water", "rub palms, then rinse: 20 s", "茶を入れる", "stir " * 90]


def cosines(first, second):
    return torch.cosine_similarity(torch.as_tensor(first).float(), torch.as_tensor(second).float())


def noise(count):
    levels = np.random.default_rng(0).integers(0, 255, (count, 6, 8, 3), np.uint8)
    return [Image.fromarray(one).resize((80, 60)) for one in levels]


@pytest.fixture(scope="module")
def stills(data):
    with (data / "stills/stills.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    return [read_picture(data / "stills" / row["image"]) for row in rows[::270]]


@pytest.fixture(scope="module")
def plain_rows(stills):
    checkpoint = locate(DEFAULT_ENCODER)
    model = checkpoint.load("AutoModel")
    pixels = checkpoint.load("AutoImageProcessor")(images=stills, return_tensors="pt")
    padding = {"padding": "max_length", "truncation": True, "max_length": 64}
    ids = checkpoint.load("AutoTokenizer")([text.lower() for text in TEXTS], **padding).input_ids
    with torch.no_grad():
        texts = model.get_text_features(torch.tensor(ids)).pooler_output
        return model.get_image_features(**pixels).pooler_output, texts


@pytest.mark.parametrize(("precision", "least"), [("float32", 0.99999), ("", 0.995)])
@pytest.mark.usefixtures("two_threads")
def test_the_default_encoder_agrees_with_transformers(
    stills, plain_rows, monkeypatch, precision, least
):
    monkeypatch.setenv("STEPSIGHT_PRECISION", precision)
    encoder = PictureEncoder(DEFAULT_ENCODER, Siglip(locate(DEFAULT_ENCODER)))
    assert cosines(encoder.embed(stills), plain_rows[0]).min() > least
    assert cosines(encoder.embed_texts(TEXTS), plain_rows[1]).min() > least


def test_a_row_depends_on_nothing_but_its_picture(stills):
    encoder = picture_encoder(DEFAULT_ENCODER)
    assert np.array_equal(encoder.embed(stills)[2], encoder.embed([stills[2]])[0])


def test_the_captioner_sees_what_transformers_shows_it(stills):
    captioner, checkpoint = Captioner(DEFAULT_CAPTIONER), locate(DEFAULT_CAPTIONER)
    plain = checkpoint.load("AutoModelForImageTextToText", dtype=torch.float32)
    pixels = captioner._processor.image_processor(stills[:1], return_tensors="pt").pixel_values
    with torch.no_grad():
        seen = [
            model.model.get_image_features(pixels.to(model.device)).pooler_output[0].cpu()
            for model in (captioner._model, plain)
        ]
    assert cosines(*seen).mean() > 0.98


@needs_int8
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("width", [256, 48, 7])
def test_int8_products_survive_a_huge_channel_and_a_row_of_zeros(dtype, width):
    chance = torch.Generator().manual_seed(0)
    weight, bias, tokens = (
        torch.randn(shape, generator=chance) for shape in [(32, width), (32,), (2, 50, width)]
    )
    tokens[..., 3] *= 30
    tokens[0, 0] = 0
    exact = torch.nn.functional.linear(tokens, weight, bias)
    found = Int8Linear(weight, bias, dtype)(tokens.to(dtype))
    assert ((found - exact).norm(dim=2) / exact.norm(dim=2)).max() < (0.02 if has_vnni() else 0.025)


@needs_int8
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_int8_products_do_not_overflow(sign):
    spikes = torch.eye(64).repeat(1, 12)[:1].expand(32, -1)  # rotated, every entry is the peak
    found = Int8Linear(sign * spikes, None, torch.float32)(spikes[None])
    assert torch.allclose(found, torch.tensor(12.0 * sign), rtol=1e-4)


def test_clip_is_run_by_transformers(tmp_path):
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.CLIPConfig(
        text_config=tower | {"num_hidden_layers": 1},
        vision_config=tower | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 16},
        projection_dim=16,
    )
    torch.manual_seed(0)
    model = transformers.CLIPModel(config)
    processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    tokenizer = locate(DEFAULT_PHRASE_ENCODER).load("AutoTokenizer")
    for part in (model, processor, tokenizer):
        part.save_pretrained(tmp_path)
    encoder, pictures = picture_encoder(str(tmp_path)), noise(20)
    with torch.no_grad():
        plain = model.get_image_features(**processor(pictures, return_tensors="pt"))
        words = model.get_text_features(**tokenizer("pour the water", return_tensors="pt"))
    assert cosines(encoder.embed(pictures), plain.pooler_output).min() > 0.999
    assert cosines(encoder.embed_texts(TEXTS[:1]), words.pooler_output).min() > 0.999


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.safetensors", None, "no weights in safetensors"),
        ("model.safetensors", "cut off", "header"),
        ("config.json", "{", "not valid JSON"),
        ("preprocessor_config.json", "{}", "lacks 'size'"),
    ],
)
def test_a_damaged_encoder_is_named(tiny_encoder, tmp_path, file, content, cause):
    folder = shutil.copytree(tiny_encoder, tmp_path / "broken")
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(StepsightError, match=f"cannot load the model .*broken.*{cause}"):
        picture_encoder(str(folder)).embed(noise(1))


def test_a_missing_folder_is_not_looked_up_on_the_hub(tmp_path):
    with pytest.raises(StepsightError, match="no such folder"):
        picture_encoder(str(tmp_path / "moved"))


def test_pictures_load_neither_transformers_nor_the_text_side(tiny_encoder):
    script = (
        "import sys; from PIL import Image; import stepsight.model\n"
        "from stepsight.encoders.pictures import picture_encoder\n"
        "picture_encoder(sys.argv[1]).embed([Image.new('RGB', (8, 8))])\n"
        "print(sorted({'transformers', 'tokenizers', 'accelerate', 'ray'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script, tiny_encoder], capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr


class Counting:
    def __init__(self):
        self.asked = []

    def __call__(self, texts):
        self.asked += texts
        return np.array([[len(text), ord(text[0])] for text in texts])


def test_a_text_is_embedded_once_for_each_model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    embed = Counting()
    cached_embeddings("one", ["secret", "b", "secret"], embed, 1)
    vectors = cached_embeddings("one", ["cc", "secret", "b", "b"], embed, 2)
    assert vectors.tolist() == [[2, 99], [6, 115], [1, 98], [1, 98]]
    cached_embeddings("another", ["b"], embed, 2)
    assert embed.asked == ["b", "secret", "cc", "b"]
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.rglob("*.sqlite"))


@pytest.mark.parametrize("harm", ["overwritten", "cut off", "unwritable"])
def test_a_harmed_cache_changes_no_result(tmp_path, monkeypatch, harm):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    texts = [f"step {number}" for number in range(500)]
    first = cached_embeddings("one", texts, Counting(), 500)
    (file,) = tmp_path.rglob("*.sqlite")
    file.write_bytes(b"?" * 9000 if harm == "overwritten" else file.read_bytes()[:9000])
    if harm == "unwritable":
        shutil.rmtree(cache_folder())
        cache_folder().touch()
    assert np.array_equal(cached_embeddings("one", texts, Counting(), 500), first)


def test_known_sentences_load_no_model_and_do_not_depend_on_their_company():
    together = SentenceEncoder(DEFAULT_PHRASE_ENCODER).embed(TEXTS)
    later = SentenceEncoder(DEFAULT_PHRASE_ENCODER)
    assert np.array_equal(later.embed(TEXTS[::-1]), together[::-1])
    assert "_model" not in vars(later)
    assert np.array_equal(later.embed_afresh(TEXTS[:1])[0], together[0])


@pytest.mark.usefixtures("two_threads")
def test_threads_keep_order_read_little_ahead_and_give_their_cores_back():
    before, read = torch.get_num_threads(), []
    items = (read.append(number) or number for number in range(1000))
    results = map_in_threads(lambda number: (number, torch.get_num_threads()), items, 2)
    assert [next(results) for _ in range(5)] == [(at, max(1, before // 2)) for at in range(5)]
    assert len(read) < 20
    results.close()
    later = threading.Thread(target=lambda: read.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert read[-1] == torch.get_num_threads() == before
