import runpy
from itertools import chain
from pathlib import Path

from setuptools import find_packages, setup

EXTRAS = {
    "ctranslate2": ["ctranslate2>=4.9,<5"],
    "gguf": ["gguf>=0.19,<1"],
    "onnx": ["onnx>=1.20,<2", "onnxruntime>=1.24,<2", "onnxscript>=0.6,<1"],
}
FOR_TESTS = [
    "html5lib",
    "hypothesis",
    "ipykernel",
    "lm-eval",
    "marionette-driver",
    "nbclient",
    "odfpy",
    "pandas",
    "parameterized",  # for transformers' own tests
    "playwright",
    "pytablewriter<0.39",  # for lm-eval. Later releases need a chardet that is too old for tercet.
    "pytest",
    "pytest-xdist",
    "python-docx",
    "sacremoses",
    "sentence-transformers",
    "sentencepiece",
    "statsmodels",
    "tensorboard",
    "transformers[serving]",
    "trl",
    "xlwt",
]
FOR_DOCS = ["docstring-parser", "mkdocs>=1.6,<2", "mkdocs-material>=9.6,<10"]
FOR_LINT = ["import-linter", "mypy", "ruff", "types-PyYAML"]

setup(
    name="tercet",
    version=runpy.run_path(str(Path(__file__).parent / "tercet/version.py"))["__version__"],
    description="The seq2seq Transformer, BERT and GPT from one block, for the Hugging Face stack",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["tercet", "tercet.*"]),
    py_modules=["tercet_command"],
    package_data={"tercet": ["py.typed"], "tercet.inspection": ["page/*"], "tercet.kernels": ["cpp/*"]},
    install_requires=[
        "torch>=2.11,<3",
        "transformers>=5.17,<6",
        "tokenizers>=0.23,<0.24",  # 1.0 breaks transformers
        "accelerate>=1.15,<2",
        "backports.zstd>=1,<2; python_version < '3.14'",
        "bm25s>=0.3,<0.4",
        "chardet>=7.8,<8",
        "conllu>=6,<7",
        "datasets>=5,<6",
        "filelock>=3.16",
        "huggingface_hub>=1.33,<3",
        "lxml>=6.1,<7",
        "markdown-it-py>=4,<5",
        "mdit-py-plugins>=0.5,<1",
        "numpy>=2,<3",
        "opencc>=1.4,<2",
        "openpyxl>=3.1,<4",
        "peft>=0.22,<1",
        "psutil>=5.9",
        "py3langid>=0.3,<0.4",  # 0.4 takes ten times as long to load, and every run loads it
        "pyarrow>=21",
        "pysubs2>=1.8,<2",
        "python-calamine>=0.12,<1",
        "pyyaml>=6,<7",
        "rjieba>=0.2,<0.3",
        "sacrebleu>=2.5,<3",
        "safetensors>=0.8,<1",
        "scikit-learn>=1.6,<2",
        "scipy>=1.13,<2",
        "sentencex>=1,<2",
        "seqeval>=1.2,<2",
        "tqdm>=4.66,<5",
        "translate-toolkit>=3.20,<4",
    ],
    extras_require=EXTRAS | {"dev": [*chain(*EXTRAS.values()), *FOR_TESTS, *FOR_DOCS, *FOR_LINT]},
    entry_points={"console_scripts": ["tercet = tercet_command:main"]},
)
