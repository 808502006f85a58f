"""make_seeds.py FOLDER: writes the fuzz targets' first inputs, mostly cut from the fixtures, into FOLDER/TARGET/."""

import gzip
import json
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).parent.parent / "fixtures"
TEXT = " It's 1234 e\u0301t\u00e9s\n\n<|im_end|></s>\U0001f642 \u1112\u1161\u11ab "


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def counted(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_value(value: object) -> tuple[int, bytes]:
    """Its kind and its bytes."""
    if isinstance(value, list):
        items = [gguf_value(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, counted(value)
    kind, form = {bool: (7, "<?"), int: (5, "<i"), float: (6, "<f")}[type(value)]
    return kind, struct.pack(form, value)


def gguf_of(settings: dict[str, Any], shapes: dict[str, list[int]]) -> bytes:
    """The header alone, with f32 tensors of up to 1 KiB."""
    file = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(settings))
    for key, value in settings.items():
        kind, data = gguf_value(value)
        file += counted(key) + struct.pack("<I", kind) + data
    for place, name in enumerate(shapes):
        shape = shapes[name][::-1]
        file += counted(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, 1024 * place)
    return file


def model_header(architecture: str) -> bytes:
    """One layer, with the settings and the weights of the architectures that no GGUF fixture has."""
    counts = ["context_length", "embedding_length", "feed_forward_length", "expert_feed_forward_length", "expert_count"]
    counts += ["expert_used_count", "attention.sliding_window", "rope.scaling.original_context_length"]
    own = dict.fromkeys(counts, 4) | {"block_count": 1, "attention.head_count": 1, "rope.scaling.type": "yarn"}
    own |= {"attention.layer_norm_rms_epsilon": 1e-5, "attention.sliding_window_pattern": [1]}
    settings = {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in own.items()}
    shapes = {"token_embd.weight": [4, 4], "output_norm.weight": [4]}
    for rank, names in [
        (1, "attn_norm attn_q_norm attn_k_norm post_attention_norm ffn_norm post_ffw_norm"),
        (2, "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down ffn_gate_inp"),
        (3, "ffn_gate_exps ffn_up_exps ffn_down_exps"),
    ]:
        shapes |= {f"blk.0.{name}.weight": [4] * rank for name in names.split()}
    return gguf_of(settings, shapes)


def gguf_seeds() -> Iterator[bytes]:
    for path in sorted(FIXTURES.glob("**/*.gguf")):
        file = path.read_bytes()
        # The target supplies the data, and no fixture's header is longer than this.
        yield file[:5120]
    yield from map(model_header, ["gemma3", "qwen3moe"])
    yield gguf_of({"general.alignment": 64, "a": [[1, 2], [0.5]], "b": [["c"], [True]], "d": False}, {})
    tensor = counted("w") + struct.pack("<IQIQ", 1, 32, 8, 0)
    yield (b"GGUF" + struct.pack("<IQQ", 2, 1, 0) + tensor).ljust(64, b"\0") + bytes(34)


def safetensors_seeds() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(FIXTURES.glob("**/*.safetensors")) if path.stat().st_size < 4096)
    for dtype, size in [("F32", 4), ("BF16", 2), ("I64", 8), ("BOOL", 1), ("F4", 0.5)]:
        first = {"dtype": dtype, "shape": [2, int(16 / size)], "data_offsets": [0, 32]}
        empty = {"dtype": "I8", "shape": [0, 3], "data_offsets": [32, 32]}
        last = {"dtype": "F16", "shape": [16], "data_offsets": [32, 64]}
        yield as_json({"__metadata__": {"format": "pt"}, "a": first, "b": empty, "c": last})


def graph_seeds() -> Iterator[bytes]:
    """A description for each op of the file of version 1, and a whole file with a weight and a state."""
    file = (FIXTURES / "version-1.quern").read_bytes()
    whole = json.loads(file[32 : 32 + struct.unpack("<Q", file[16:24])[0]])

    def graph_of(nodes: list[Any], output: int) -> bytes:
        names = [{"value": output, "name": "y"}]
        return as_json({**whole, "nodes": nodes, "names": names, "outputs": [output]})

    sources = []
    for node in whole["nodes"]:
        if node["kind"] != "op":
            sources.append({key: value for key, value in node.items() if key != "offset"})
            continue
        inputs = [sources[index] for index in node["inputs"]]
        yield graph_of([*inputs, {**node, "inputs": list(range(len(inputs)))}], len(inputs))
        sources += [{"kind": "input", "name": "x", **result} for result in node["results"]]
    yield graph_of(
        [{"kind": "input", "name": "x", "type": "f32", "shape": ["min(past + tokens, 4) * (tokens / 2)"]}], 0
    )

    def part(data: bytes) -> bytes:
        data += struct.pack("<I", zlib.crc32(data))
        return data + bytes(-len(data) % 64)

    weight = {"kind": "weight", "name": "w", "type": "f32", "shape": [2], "offset": 0}
    description = graph_of([weight, {"kind": "state", "type": "i8", "shape": [8], "offset": 64}], 0)
    yield description
    yield part(b"QUERNGRF" + struct.pack("<QQQ", 1, len(description), 128) + description) + 2 * part(bytes(8))


def shrink(model: dict[str, Any]) -> None:
    """Keeps a few merges and tokens, since the time that an input takes goes with its length."""
    model["merges"] = model["merges"][:6]
    kept = {"<0x0A>", "<0xC3>", *TEXT} | {
        token for left, right in model["merges"] for token in [left, right, left + right]
    }
    model["vocab"] = {token: number for token, number in model["vocab"].items() if token in kept}


def tokenizer_seeds() -> Iterator[bytes]:
    for folder in sorted((FIXTURES / "tokenizers").iterdir()):
        files = {name: json.loads((folder / name).read_bytes()) for name in ["tokenizer.json", "tokenizer_config.json"]}
        shrink(files["tokenizer.json"]["model"])
        yield as_json({"text": TEXT, "config.json": {"eos_token_id": [1, 2]}, **files})
        yield json.dumps(files["tokenizer.json"]).encode("utf-16" if folder.name == "qwen" else "utf-8")
    tokens = ["<s>", "<|im_end|>", "<0x0A>", "\u2581", "s", "t", "st", "\u2581st"]
    template = "{{ bos_token }}{% for message in messages %}{{ message.content | trim + eos_token }}{% endfor %}"
    for model in ["gpt2", "llama"]:
        own = {"model": model, "pre": "qwen2", "tokens": tokens, "token_type": [3, 4, 6, 1, 1, 1, 1, 1]}
        own |= {"merges": ["s t"], "scores": [-0.5] * 8, "bos_token_id": 0, "eos_token_id": 1, "add_bos_token": True}
        settings = {f"tokenizer.ggml.{key}": value for key, value in own.items()}
        settings["tokenizer.chat_template"] = template
        yield gguf_of(settings, {})
        yield as_json({"text": TEXT, "settings": settings})


def template_seeds() -> Iterator[bytes]:
    for cases in json.loads((FIXTURES / "jinja.json").read_bytes())["cases"].values():
        yield from (case["template"].encode() for case in cases)


def idx_seeds() -> Iterator[bytes]:
    for shape in [[6], [1, 2, 3]]:
        file = bytes([0, 0, 8, len(shape)]) + struct.pack(f">{len(shape)}I", *shape) + bytes(range(6))
        yield from [file, gzip.compress(file, mtime=0)]


def prompts_seeds() -> Iterator[bytes]:
    messages = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
    prompts = ["é", {"id": 1, "prompt": "c", "system": "d", "max_tokens": 3}, {"messages": messages}, messages]
    yield b"\r\n\xef\xbb\xbf".join(as_json(prompt) for prompt in prompts)
    yield as_json(prompts)


def tuning_seeds() -> Iterator[bytes]:
    yield (FIXTURES / "tuning-1.txt").read_bytes()


def device_seeds() -> Iterator[bytes]:
    features = {"sub_group_sizes": [8, 16], "shuffle_lanes": 16, "integer_dots": True, "half_arithmetic": True}
    limits = {"compute_units": 96, "max_group_size": 256, "local_bytes": 65536, "watchdog_seconds": 2.0}
    for name, family in [("Intel(R) Arc(TM) A750", "intel"), ("Adreno(TM) 750", "adreno"), ("gfx1030", "generic")]:
        device = {"name": name, "kind": "integrated GPU", "family": family, "extensions": ["cl_khr_fp16"]}
        yield as_json({"quern_report": 1, "device": device | features | limits})
    yield b"\xef\xbb\xbf" + as_json(
        [{"name": "RTX 4090", "compute_capability": 89} | limits | {"max_group_size": 1024}]
    )
    yield '{"name": "Zen", "kind": "CPU", "vector_width": 8}'.encode("utf-16")


def hub_seeds() -> Iterator[bytes]:
    files = [{"rfilename": name} for name in ["a/m-Q4_0-00001-of-00002.gguf", "m.Q8_0.gguf"]]
    yield b'q4_0\nSun, 06 Nov 1994 08:50:07 GMT\n"api";r=0;t=5\n' + as_json({"sha": "c0ffee", "siblings": files})


def audio_seeds() -> Iterator[bytes]:
    for start, size in [(b"RIFF\0\0\0\0WAVEdata", "<I"), (b"FORM\0\0\0\0AIFFSSND", ">I"), (b"caff\0\1\0\0data", ">Q")]:
        yield start + struct.pack(size, 8) + bytes(8) + b"LIST" + struct.pack(size, 4) + b"INFO"
    yield b"ID3\3\0\0\0\0\0\2.." + (b"OggS\0\2" + bytes(20) + b"\1\3abc") * 2 + b"TAG" + bytes(125)
    yield b"\0\0\0\x10ftypisom\0\0\0\0\0\0\0\x08moov" * 2 + b"APETAGEX" + struct.pack("<II16x", 2000, 32)
    yield (b"fLaC\x80\0\0\x22" + bytes(34)) * 2


def main() -> None:
    for seeds in [
        gguf_seeds,
        safetensors_seeds,
        graph_seeds,
        tokenizer_seeds,
        template_seeds,
        prompts_seeds,
        idx_seeds,
        tuning_seeds,
        device_seeds,
        hub_seeds,
        audio_seeds,
    ]:
        folder = Path(sys.argv[1]) / seeds.__name__.removesuffix("_seeds")
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
