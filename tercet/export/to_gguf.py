"""Writes a GPT as one GGUF file for llama.cpp, with a Modelfile for Ollama beside it."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import gguf
import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import CAUSAL_LM, head_of
from ..errors import TercetError
from ..storage.files import replacing_file, replacing_output
from ..storage.output_folder import check_output
from ..tokenization.special_tokens import without_reply_marks
from ..utils.logging import logger
from .checks import BUILT_IN_TEXTS, MAX_TOKEN_MOVEMENT, Movement, check_same, total_variation
from .exporter import Exporter
from .llama_cpp.architectures import Metadata, find_architecture, model_metadata, model_tensors
from .llama_cpp.modelfile import modelfile_text, render_chat
from .llama_cpp.reference_model import ReferenceModel
from .llama_cpp.vocabulary import reference_tokenizer, special_token_metadata, vocabulary_metadata

_FILE_TYPES = {"f16": gguf.LlamaFileType.MOSTLY_F16, "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0}
_Q8_0_BLOCK = 32  # this many numbers of a row share one scale
_SAMPLE_TOKENS = 256  # the model is run on this many tokens of the sample
_HARD_TEXTS = (
    "Emoji 😀👍🏽, rare characters 𠮷龘, and naïve café.",
    "Call 13800138000 before 2024-10-01, or pay 1234567.89.",
    "def f(x):\n    if x:\n\t\treturn  x   # ok\r\n\n ==================== ",
    "这是一个很长很长而且中间没有任何标点符号的句子我们用它来看看两边是不是在同样的地方把文字分开",
)


class GgufExporter(Exporter):
    needs_tokenizer = True

    def check_destination(self) -> None:
        destination = self.destination
        if destination.suffix != ".gguf" or '"' in destination.name or not destination.name.isprintable():
            raise TercetError(f"--to gguf writes a file with a plain name, such as model.gguf, not {destination}.")
        check_output(destination.parent, overwrite=True)
        for path in (destination, _modelfile_of(destination)):
            if path.exists() and not path.is_file():
                raise TercetError(f"{path} exists and is not a file. Choose another name.")
            if path.exists() and not self.overwrite:
                raise TercetError(f"{path} exists. Pass --overwrite_output_dir or choose another name.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Give a path for the GGUF file. An earlier Modelfile with other contents is kept, since users edit theirs."""
        modelfile = _modelfile_of(self.destination)
        with replacing_output(modelfile) as new_modelfile, replacing_file(self.destination) as new:
            yield new
            shutil.copyfile(_modelfile_of(new), new_modelfile)
        logger.info(f"Its Modelfile for Ollama is {modelfile}.")

    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        if model.config.family != "gpt" or head_of(type(model)) is not CAUSAL_LM:
            raise TercetError(f"GGUF takes a GPT that generates text, not a {type(model).__name__}.")
        find_architecture(model)
        if tokenizer is not None:
            _tokenizer_metadata(model, tokenizer)

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, path: Path) -> None:
        architecture = find_architecture(model)
        logger.info(f"In llama.cpp, this model has the architecture {architecture.name}.")
        metadata = model_metadata(model.config, architecture) | _tokenizer_metadata(model, tokenizer)
        if architecture.name.startswith("qwen") and metadata["tokenizer.ggml.pre"] != "qwen2":
            logger.warning(
                f"Ollama reads every {architecture.name} model with Qwen's kind of tokenizer, and this model has "
                "another kind. Run it with llama-server."
            )
        tensors = model_tensors(model, architecture)
        number_format = self.quantization or "f16"
        write_gguf(path, metadata, tensors, number_format)

        written, rounded = _read_gguf(path)
        _check_token_ids(tokenizer, written, self.sample_texts or _HARD_TEXTS)
        text = "".join(f"{text}\n" for text in (self.sample_texts or BUILT_IN_TEXTS)[:_SAMPLE_TOKENS])
        ids = torch.tensor([tokenizer.encode(text, verbose=False)[: min(_SAMPLE_TOKENS, model.config.input_length)]])
        expected = model(ids, use_cache=False).logits
        check_same("llama.cpp", ReferenceModel(written, tensors).logits(ids), expected)
        _movement(expected, ReferenceModel(written, rounded).logits(ids)).accept_or_refuse(number_format)

        start_token = tokenizer.bos_token if metadata["tokenizer.ggml.add_bos_token"] else ""
        modelfile = modelfile_text(path.name, tokenizer, model.generation_config, start_token)
        _modelfile_of(path).write_bytes(modelfile.encode())


def write_gguf(path: Path, metadata: Metadata, tensors: Mapping[str, Tensor], number_format: str) -> None:
    """Write the file, with its matrices rounded to `number_format`: `f16` or `q8_0`."""
    with closing(gguf.GGUFWriter(path, metadata["general.architecture"])) as writer:
        writer.add_file_type(_FILE_TYPES[number_format])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        for key, value in metadata.items():
            if key != "general.architecture":
                value_type = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
                writer.add_key_value(key, value, value_type)
        arrays = []
        for name, tensor in tensors.items():
            tensor_type = _tensor_type(name, tensor, number_format)
            if tensor_type != gguf.GGMLQuantizationType.F32 and not tensor.half().isfinite().all():
                raise TercetError(f"The weight {name} holds values that do not fit into 16 bits.")
            array = gguf.quantize(tensor.contiguous().numpy(), tensor_type)
            writer.add_tensor_info(name, array.shape, array.dtype, array.nbytes, tensor_type)
            arrays.append(array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    with path.open("ab") as file:  # the library would write through numpy, whose error does not say that a disk is full
        writer.write_padding(file, file.tell())
        for array in arrays:
            file.write(array.data)
            writer.write_padding(file, array.nbytes)


def _tensor_type(name: str, tensor: Tensor, number_format: str) -> gguf.GGMLQuantizationType:
    if tensor.ndim == 1 or name == "position_embd.weight":
        return gguf.GGMLQuantizationType.F32
    if number_format == "q8_0" and tensor.shape[1] % _Q8_0_BLOCK == 0:
        return gguf.GGMLQuantizationType.Q8_0
    return gguf.GGMLQuantizationType.F16


def _read_gguf(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    """Return a file's metadata, and its tensors in fp32."""
    reader = gguf.GGUFReader(path)
    tensors = {one.name: torch.tensor(gguf.dequantize(one.data, one.tensor_type)) for one in reader.tensors}
    return {key: field.contents() for key, field in reader.fields.items()}, tensors


def _modelfile_of(path: Path) -> Path:
    return path.with_suffix(".Modelfile")


def _tokenizer_metadata(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Metadata:
    metadata = vocabulary_metadata(tokenizer, model.config.vocab_size)
    opening = None
    if tokenizer.chat_template is not None:
        template = tokenizer.get_chat_template()
        # Only transformers needs the marks around the replies, and not every runtime knows them.
        metadata["tokenizer.chat_template"] = without_reply_marks(template)
        try:
            opening = render_chat(tokenizer, ["user"])
        except TemplateError as error:
            raise TercetError(f"The tokenizer's chat template fails on a single message: {error}") from error
    ends = model.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
    end_ids = [token_id for token_id in dict.fromkeys(ends) if token_id is not None]
    return metadata | special_token_metadata(tokenizer, end_ids, opening)


def _check_token_ids(tokenizer: PreTrainedTokenizerBase, metadata: Metadata, texts: Sequence[str]) -> None:
    """Refuse a tokenizer whose ids llama.cpp would not give for plain sentences, and warn if `texts` differ."""
    reference = reference_tokenizer(metadata)
    if tokenizer.chat_template is not None:
        prompt = render_chat(tokenizer, ["user"])
        if reference.encode(prompt).ids != tokenizer.encode(prompt, add_special_tokens=False):
            logger.warning("llama.cpp gives the chat template's own text other token ids than the tokenizer does.")

    def differs(text: str) -> bool:
        return reference.encode(text).ids != tokenizer.encode(text, add_special_tokens=False, verbose=False)

    if sentence := next(filter(differs, BUILT_IN_TEXTS), None):
        raise TercetError(f"llama.cpp would give other token ids than the tokenizer, for example for {sentence!r}.")
    if differing := list(filter(differs, texts)):
        logger.warning(
            f"llama.cpp splits {len(differing):,} of {len(texts):,} sample texts into other tokens than the tokenizer, "
            f"such as {min(differing, key=len)[:100]!r}."
        )


def _movement(exact: Tensor, rounded: Tensor) -> Movement:
    """Measure how far the next token's probabilities move between two sets of logits (1, length, vocabulary)."""
    before, after = exact[0].softmax(-1), rounded[0].softmax(-1)
    same = int((before.argmax(-1) == after.argmax(-1)).sum())
    details = (
        f"the most likely next token stays the same at {same} of {len(before)} positions of the sample. "
        f"The largest change in a probability is {(before - after).abs().max():.4f}"
    )
    return Movement.of(total_variation(before, after), MAX_TOKEN_MOVEMENT, details)
