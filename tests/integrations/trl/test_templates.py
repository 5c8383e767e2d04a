"""`span_mask` on real chat templates, against the assistant's mask that transformers makes.

TRL's copies of the templates mark what the assistant generates. The vocabulary is GPT-2's, with
each family's own special tokens, so that a header is several ids and ends in a common one.
"""

from pathlib import Path

import numpy as np
import pytest
import trl
from transformers import AutoTokenizer

import rlhf_kernels as rk

CHATML = "<|im_start|>assistant\n", "<|im_end|>\n", "<|im_start|> <|im_end|> <think> </think>"
# The start, the end, and the special tokens.
TEMPLATES = {
    "smollm2": CHATML,
    "qwen2_5": CHATML,
    "qwen3": CHATML,
    "phi4": (
        "<|im_start|>assistant<|im_sep|>",
        "<|im_end|>",
        "<|im_start|> <|im_sep|> <|im_end|>",
    ),
    "llama3_1": (
        "<|start_header_id|>assistant<|end_header_id|>\n\n",
        "<|eot_id|>",
        "<|start_header_id|> <|end_header_id|> <|eot_id|> \n\n",
    ),
    "gemma3": ("<start_of_turn>model\n", "<end_of_turn>\n", "<start_of_turn> <end_of_turn>"),
    "tinyllama": ("<|assistant|>\n", "<|endoftext|>", "<|endoftext|>"),
    "mistral": (" [/INST]", "<|endoftext|>", "<|endoftext|>"),
}
CHATS = [
    ["What is 2 + 2?", "4"],
    ["Say assistant\nand model", "assistant\nand model", "Again", "No.\n\nNever.", "Bye", "Bye"],
    ["Ça va ?", "Très bien 🙂", "A question that nobody answers"],
]


def messages(texts):
    return [{"role": ("user", "assistant")[at % 2], "content": x} for at, x in enumerate(texts)]


def tokenizer_of(template):
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
    tokenizer.add_tokens(TEMPLATES[template][2].split(" "), special_tokens=True)
    path = Path(trl.__file__).parent / "chat_templates" / f"{template}_training.jinja"
    tokenizer.chat_template = path.read_text("utf-8")
    return tokenizer


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_assistants_turns(template):
    tokenizer = tokenizer_of(template)
    markers = [tokenizer.encode(text) for text in TEMPLATES[template][:2]]
    chats = list(map(messages, CHATS))
    rows = tokenizer.apply_chat_template(chats, return_assistant_tokens_mask=True)
    assert all(map(any, rows["assistant_masks"]))
    assert rk.span_mask(rows["input_ids"], *markers).tolist() == rows["assistant_masks"]

    for side in ("left", "right"):
        batch = tokenizer.pad(
            {"input_ids": rows["input_ids"]}, padding_side=side, return_tensors="pt"
        )
        found = rk.span_mask(batch["input_ids"], *markers, mask=batch["attention_mask"])
        assert found.sum() == sum(map(sum, rows["assistant_masks"]))
        unpadded = rk.Ragged.from_padded(found, batch["attention_mask"])
        assert unpadded.tolist() == rows["assistant_masks"]


def test_the_thinking():
    tokenizer = tokenizer_of("qwen3")
    chat = messages(["Why?", "<think>Because.</think>So.", "And?", "<think>Hm.</think>Yes."])
    ids = np.array([tokenizer.apply_chat_template(chat)["input_ids"]])
    thinking = rk.span_mask(ids, *tokenizer.encode("<think></think>"))
    assert tokenizer.decode(ids[thinking]) == "\nBecause.\n</think>\nHm.\n</think>"
