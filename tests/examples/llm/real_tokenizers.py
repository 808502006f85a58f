"""Compares `quern-llm tokenize` with Hugging Face's tokenizers on real vocabularies and a real chat template."""

import json
import random
import sys
import tempfile
from pathlib import Path

import gguf
from checks import program_from_arguments, run
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FRAGMENTS = [
    *" \t\n\r\0\x04\x1c\x85\xa0\u180e\u2003\u2028\u200b\u3000\ufeff\U00050000",
    *["  ", "   ", "\r\n", "\n\n", "'s", "'LL", "'t", "'", "...", "->", "_", "$", "7", "2024", "3.14", "½", "Ⅷ", "٣"],
    *[
        "the",
        " the",
        "The",
        "unbelievable",
        "naïve",
        "e\u0301",
        "Привет",
        "你好",
        "こんにちは",
        "مرحبا",
        "नमस्ते",
        "🙂",
        "👩‍👧",
    ],
    *"\u0301\u0323\u0307\u0344\u0958\u0f73\u1100\u1161\u11a8\u212b\u3099\uf900",
    *["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im_", "|>"],
]


def texts() -> list[str]:
    mixture = "".join(random.Random(1).choices(FRAGMENTS, k=100_000))
    return ["", " ", Path(__file__).read_text(), mixture, "a" * 100_000, " " * 100_000 + "x"]


def cut_by(tokenizer: Tokenizer, pattern: str) -> Tokenizer:
    """The same vocabulary with another model's way of cutting words."""
    changed = Tokenizer.from_str(tokenizer.to_str())
    changed.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return changed


def write_gguf(tokenizer: Tokenizer, pre_tokenizer: str, path: Path) -> None:
    ids = range(tokenizer.get_vocab_size())
    added = tokenizer.get_added_tokens_decoder()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([tokenizer.id_to_token(i) for i in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if i in added else gguf.TokenType.NORMAL for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_add_bos_token(False)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def check(program: Path, name: str, tokenizer: Tokenizer, folder: Path) -> None:
    tokenizer.save(str(folder / "tokenizer.json"))
    write_gguf(tokenizer, name, folder / "model.gguf")
    count = 0
    for text in texts():
        (folder / "text").write_bytes(text.encode())
        expected = tokenizer.encode(text).ids
        count += len(expected)
        for model in folder, folder / "model.gguf":
            output, _ = run(program, "tokenize", "-m", model, "-f", folder / "text", "--verbatim")
            if [int(token) for token in output.split()] != expected:
                sys.exit(f"{name}: {model} gives other tokens for {text[:40]!r}")
    print(f"{name}: all {count} tokens agree")


def check_chats(program: Path, model: str) -> None:
    # The class that AutoTokenizer picks leaves out the Digits step of SmolLM2's tokenizer.json.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    plain = [fragment for fragment in FRAGMENTS if "|" not in fragment]
    roles = ["system", "user", "assistant", "user"]
    messages = [
        {"role": role, "content": "".join(random.Random(i).choices(plain, k=200))} for i, role in enumerate(roles)
    ]
    for chat in messages, messages[1:], messages[3:]:
        expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        output, _ = run(program, "tokenize", "-m", model, "--chat", "-p", json.dumps(chat))
        if [int(token) for token in output.split()] != expected:
            sys.exit(f"{model} gives other tokens for a chat of {len(chat)} messages")
    print(f"{model}: the chats agree")


def main() -> None:
    program = program_from_arguments(__doc__)
    gpt2, smollm = (Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")) for model in (GPT2, SMOLLM))
    llama3, qwen2 = cut_by(gpt2, LLAMA3_PATTERN), cut_by(gpt2, LLAMA3_PATTERN.replace("{1,3}", ""))
    llama3.model.ignore_merges = True
    qwen2.normalizer = normalizers.NFC()
    for name, tokenizer in {"gpt-2": gpt2, "smollm": smollm, "llama-bpe": llama3, "qwen2": qwen2}.items():
        with tempfile.TemporaryDirectory() as folder:
            check(program, name, tokenizer, Path(folder))
    check_chats(program, SMOLLM)


if __name__ == "__main__":
    main()
