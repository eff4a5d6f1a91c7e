"""The three models, small and on random weights. `make test-models` runs the published ones too."""

import os
import re
import subprocess
from pathlib import Path

import bert_in_ttnn
import bert_qa
import petr
import petr_in_torch
import petr_in_ttnn
import pytest
import tilewise as tw
import tokenizers
import torch
import transformers
import ttnn
from huggingface_hub import snapshot_download
from oracle import assert_close, cpu_only

pytestmark = cpu_only

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "LICENSE").read_text()[
    :6000
] + "It's naïve: 3² ≠ 10, and  日本語 isn't   ASCII.\n" * 40
SIZES = ["small", "published"] if os.environ.get("TILEWISE_TEST_MODELS") else ["small"]
SMALL = ["--layers", "2", "--width", "48", "--length", "20", "--sample", "0"]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    return tmp_path / "text"


@pytest.fixture
def device():
    return ttnn.open_device(device_id=0)


def command(*arguments):
    return [str(it) for it in (ROOT / "build/dev/examples/gpt2/gpt2", *arguments)]


def gpt2(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, errors="replace")


def losses(*arguments):
    result = gpt2(*arguments)
    assert result.returncode == 0, result.stderr
    return [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]


def small_gpt2(folder):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([TEXT], 500, show_progress=False)
    tokenizer.save_model(str(folder))
    config = {"vocab_size": 501, "n_positions": 70, "n_embd": 48, "n_head": 3, "n_layer": 2}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**config)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("size", SIZES)
def test_gpt2_has_pytorchs_losses(size, text, tmp_path):
    torch.manual_seed(0)
    files = ["config.json", "model.safetensors", "merges.txt", "vocab.json"]
    folder = (
        small_gpt2(tmp_path)
        if size == "small"
        else Path(snapshot_download("openai-community/gpt2", allow_patterns=files))
    )
    lr = 3e-3 if size == "small" else 5e-5
    tokenizer = tokenizers.ByteLevelBPETokenizer(f"{folder}/vocab.json", f"{folder}/merges.txt")
    tokens = torch.tensor(tokenizer.encode(TEXT).ids)
    # On the published weights, PyTorch's float32 drifts from its float64 by 3e-3.
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval().double()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0)]
    ]
    optimizer = torch.optim.AdamW(groups, lr)
    expected = []
    for step in range(10):
        starts = torch.arange(4 * step, 4 * step + 4) * 2654435761 % (len(tokens) - 64)
        windows = tokens[starts[:, None] + torch.arange(65)]
        loss = torch.nn.functional.cross_entropy(model(windows[:, :-1]).logits.mT, windows[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        expected.append(loss.item())
    found = losses(text, "--pretrained", folder, "--steps", 10, "--lr", lr, "--sample", 3)
    assert found == pytest.approx(expected, abs=1e-4, rel=0)


@pytest.mark.parametrize("options", [[], ["--bfloat16"]])
def test_gpt2_resumes_bit_for_bit_after_a_kill(options, text, tmp_path):
    whole, resumed = tmp_path / "whole.safetensors", tmp_path / "resumed.safetensors"
    common = [text, *SMALL, *options, "--dropout", 0.1, "--save-every", 7]
    with subprocess.Popen(
        command(*common, "--steps", 10**6, "--checkpoint", resumed), stdout=subprocess.PIPE
    ) as run:
        for _ in range(14):
            run.stdout.readline()
        run.kill()
    steps = tw.load(resumed)["steps_done"].item() + 40
    expected = losses(*common, "--steps", steps, "--checkpoint", whole)
    assert losses(*common, "--steps", steps, "--checkpoint", resumed) == expected[-40:]
    assert resumed.read_bytes() == whole.read_bytes()
    assert expected[-1] < 0.7 * expected[0]
    assert (
        "whose batch is 4x20, not 5x20" in gpt2(*common, "--checkpoint", whole, "--batch", 5).stderr
    )


def test_gpt2_reads_text_as_editors_save_it(text):
    expected = losses(text, *SMALL, "--steps", 3)
    text.write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert losses(text, *SMALL, "--steps", 3) == expected
    text.write_text(TEXT, encoding="utf-16")
    assert "not UTF-8 at byte 0" in gpt2(text).stderr
    text.write_text("short")
    assert "has 5 tokens" in gpt2(text).stderr


def small_bert(folder):
    tokenizer = tokenizers.BertWordPieceTokenizer(lowercase=False)
    tokenizer.train_from_iterator([bert_qa.PASSAGE, TEXT], 600, show_progress=False)
    tokenizer.save_model(str(folder))
    tokenizers.BertWordPieceTokenizer(f"{folder}/vocab.txt", lowercase=False).save(
        f"{folder}/tokenizer.json"
    )
    config = transformers.DistilBertConfig(
        vocab_size=600, dim=48, n_heads=3, n_layers=2, hidden_dim=70, initializer_range=0.2
    )
    transformers.DistilBertForQuestionAnswering(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("size", SIZES)
def test_bert_gives_the_spans_of_transformers(size, tmp_path):
    torch.manual_seed(0)
    folder = small_bert(tmp_path) if size == "small" else bert_qa.fetch()
    ours, theirs = (
        bert_qa.DistilBert(folder),
        transformers.AutoModelForQuestionAnswering.from_pretrained(folder),
    )
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    for question in [
        bert_qa.QUESTION,
        "What is a matrix padded with?",
        "Whose processors are they?",
    ]:
        tokenizer.enable_padding(length=bert_qa.LENGTH)
        window = tokenizer.encode(question, bert_qa.PASSAGE)
        ids, mask = torch.tensor([window.ids]), torch.tensor([window.attention_mask])
        with torch.no_grad():
            start, end = theirs(ids, mask).to_tuple()
        for found, expected in zip(
            ours(tw.asarray(ids), tw.asarray(mask).bool()), (start, end), strict=True
        ):
            assert_close(found, expected, tw.float32, 128, 10)
        passage = [i for i, part in enumerate(window.sequence_ids) if part == 1]
        spans = [(i, j) for i in passage for j in passage if 0 <= j - i < bert_qa.LONGEST_ANSWER]
        first, last = max(spans, key=lambda span: start[0, span[0]] + end[0, span[1]])
        expected = bert_qa.PASSAGE[window.offsets[first][0] : window.offsets[last][1]]
        assert bert_qa.answer(ours, tokenizer, question, bert_qa.PASSAGE) == expected
    long = TEXT[:3000] + bert_qa.PASSAGE
    found = bert_qa.answer(ours, tokenizer, bert_qa.QUESTION, long)
    assert found == "four" if size == "published" else found in long


@pytest.mark.parametrize("size", SIZES)
def test_petr_is_the_pytorch_version(size):
    torch.manual_seed(0)
    tw.manual_seed(0)
    sizes, shape = (
        ((48, 3, 70, 2, 37), (2, 3, 48, 5, 7)) if size == "small" else ((), (1, 6, 256, 20, 50))
    )
    ours, theirs = petr.Petr(*sizes).to(tw.TILE), petr_in_torch.Petr(*sizes)
    ours.load_state_dict(theirs.state_dict())
    inputs = petr.random_inputs(shape)
    with tw.no_grad(), torch.no_grad():
        for found, expected in zip(
            ours(*inputs), theirs(*map(torch.from_dlpack, inputs)), strict=True
        ):
            assert found.layout == tw.TILE
            assert_close(found, expected, tw.float32, 64, 4)


def correlation(a, b):
    return torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1]


@pytest.mark.parametrize("size", SIZES)
def test_bert_in_ttnn_follows_the_native_version(size, tmp_path, device):
    torch.manual_seed(0)
    folder = small_bert(tmp_path) if size == "small" else bert_qa.fetch()
    ours, native = bert_in_ttnn.DistilBert(folder, device), bert_qa.DistilBert(folder)
    inputs = tw.asarray(torch.randint(600, (2, 70))), (tw.arange(70) < 50).expand(2, -1)
    for pair in zip(ours(*inputs), native(*inputs), strict=True):
        assert correlation(*(torch.from_dlpack(it.to(tw.ROW_MAJOR)) for it in pair)) > 0.99
    if size == "published":
        tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
        for question, expected in [
            (bert_qa.QUESTION, "four"),
            ("What is a matrix padded with?", "zeros"),
            ("Whose processors are they?", "Tenstorrent"),
        ]:
            assert expected in bert_qa.answer(ours, tokenizer, question, bert_qa.PASSAGE)


def test_petr_in_ttnn_follows_the_pytorch_version(device):
    torch.manual_seed(0)
    tw.manual_seed(0)
    theirs = petr_in_torch.Petr(48, 3, 70, 2, 37)
    inputs = [torch.from_dlpack(it) for it in petr.random_inputs((2, 3, 48, 5, 7))]
    with torch.no_grad():
        for found, expected in zip(
            petr_in_ttnn.Petr(theirs, device)(*inputs), theirs(*inputs), strict=True
        ):
            assert found.shape == expected.shape
            assert correlation(found, expected) > 0.999
