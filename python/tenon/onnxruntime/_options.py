"""The settings of sessions and runs. Most tune ONNX Runtime's own workings, and so are accepted and do nothing."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from tenon.onnxruntime._errors import Unsupported

WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"

# The entries about threads, memory, logs, saved files, and rewrites or kernels that keep a graph's meaning.
HARMLESS_ENTRY = re.compile(
    r"session\.(int(ra|er)_op|force_spinning_stop|dynamic_block_base|use_per_session_threads|execution_mode"
    r"|enable_cpu_mem_arena|enable_mem_pattern|use_\w*allocator|use_ort_model_bytes|external_data_loader|\w*prepack"
    r"|log_|save_|optimized_model|graph_optimization|disable_aot_function_inlining|x64quantprecision)"
    r"|optimization\.(disable_specified_optimizers|constant_folding)|mlas\.(disable_kleidiai|kleidiai|nchwc)"
    r"|memory\.|ep\.cuda|gpu_graph_id|disable_synchronize_execution_providers"
)
SWITCHED_OFF = re.compile(r"\w+\.(enable|disable|set|use|strict)_\w+=0")
ALWAYS_SO = {"session.load_model_format=ONNX"}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def _add_entry(self, key: str, value: str) -> None:
        entry = key + "=" + value
        if not (key == WEIGHTS_FOLDER or entry in ALWAYS_SO or HARMLESS_ENTRY.match(key) or SWITCHED_OFF.match(entry)):
            raise Unsupported(f"Tenon does not support '{key}' = '{value}', which may change results; leave it out")
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the entry '{key}' has not been set")
        return self._entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _sizes: dict[tuple[str, str], int] = field(default_factory=dict)

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes["name", name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes["denotation", denotation.lower()] = operator.index(size)

    def has_providers(self) -> bool:
        return False

    def add_initializer(self, *_: object) -> NoReturn:
        raise Unsupported("Tenon does not support initializers in SessionOptions; save the weights with the model")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, *_: object) -> NoReturn:
        raise Unsupported("Tenon does not load custom operators; export the model with standard ones")


@dataclass(slots=True, eq=False)
class RunOptions(_Options):
    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry

    def add_active_adapter(self, *_: object) -> NoReturn:
        raise Unsupported("Tenon does not support LoRA adapters; merge the adapter into the model's weights")
