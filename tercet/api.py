"""Names all that is public but the estimators: the models, and a function for each command."""

from .experiments.demo import demo as demo
from .experiments.runner import compare as compare
from .export.convert import convert as convert
from .hub.upload import push as push
from .inference.embed import embed as embed
from .inference.evaluate import evaluate as evaluate
from .inference.fill_mask import fill_mask as fill_mask
from .inference.generate import generate as generate
from .inference.predict import predict as predict
from .inference.search import search as search
from .inference.translate import translate as translate
from .inspection.part_checks import check_part as check_part
from .inspection.report import Report as Report
from .inspection.report import inspect as inspect
from .model_api import *  # noqa: F403
from .planning.plan import plan as plan
from .storage.cache import clear_cache as clear_cache
from .storage.cache import list_cache as list_cache
from .training.callback import Callback as Callback
from .training.data_report import describe_data as describe_data
from .training.run import train as train
from .training.tokenizer_alone import train_tokenizer as train_tokenizer
