"""Reads a checkpoint in Hugging Face's format, from a folder or the hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

from model import Config, arrange

DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@dataclass
class Checkpoint:
    folder: Path
    config: Config
    tokenizer: Tokenizer
    ends: list[int]  # the tokens that end a text

    @classmethod
    def open(cls, name: str) -> "Checkpoint":
        folder = Path(
            name if Path(name).is_dir() else snapshot_download(name, allow_patterns=["*.json", "model*.safetensors"])
        )
        fields = json.loads((folder / "config.json").read_text())
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        return cls(folder, Config.from_json(fields), tokenizer, np.ravel(fields.get("eos_token_id", [])).tolist())

    def weights(self, dtype: str, rank: int = 0, ranks: int = 1) -> dict[str, Any]:
        shards = [safe_open(path, "numpy") for path in self.folder.glob("model*.safetensors")]
        holders = {name: shard for shard in shards for name in list(shard.keys())}

        def read(name: str) -> NDArray[Any]:
            return np.asarray(holders[name].get_tensor(name), DTYPES[dtype])

        return arrange(self.config, read, rank, ranks)
