"""Names the public classes and functions of the models. Importing them registers the models with transformers."""

from .architectures.loading import pipeline as pipeline
from .configuration.bert_config import TercetBertConfig as TercetBertConfig
from .configuration.forecast_config import TercetForecastConfig as TercetForecastConfig
from .configuration.gpt_config import TercetGPTConfig as TercetGPTConfig
from .configuration.plugins import register_part as register_part
from .configuration.seq2seq_config import TercetSeq2SeqConfig as TercetSeq2SeqConfig
from .data.batching.masking import MaskingCollator as MaskingCollator
from .errors import TercetError as TercetError
from .modeling.models.bert import TercetBertModel as TercetBertModel
from .modeling.models.bert_heads import TercetBertForQuestionAnswering as TercetBertForQuestionAnswering
from .modeling.models.bert_heads import TercetBertForSequenceClassification as TercetBertForSequenceClassification
from .modeling.models.bert_heads import TercetBertForTokenClassification as TercetBertForTokenClassification
from .modeling.models.bert_multiple_choice import TercetBertForMultipleChoice as TercetBertForMultipleChoice
from .modeling.models.bert_pretraining import TercetBertForMaskedLM as TercetBertForMaskedLM
from .modeling.models.bert_pretraining import TercetBertForNextSentencePrediction as TercetBertForNextSentencePrediction
from .modeling.models.bert_pretraining import TercetBertForPreTraining as TercetBertForPreTraining
from .modeling.models.forecast import TercetForecastModel as TercetForecastModel
from .modeling.models.gpt import TercetGPTForCausalLM as TercetGPTForCausalLM
from .modeling.models.gpt import TercetGPTForSequenceClassification as TercetGPTForSequenceClassification
from .modeling.models.gpt import TercetGPTModel as TercetGPTModel
from .modeling.models.gpt_tagging import TercetGPTForTokenClassification as TercetGPTForTokenClassification
from .modeling.models.seq2seq import TercetSeq2SeqForConditionalGeneration as TercetSeq2SeqForConditionalGeneration
from .modeling.models.seq2seq import TercetSeq2SeqModel as TercetSeq2SeqModel
from .tokenization.tokenizer_classes import TercetTokenizer as TercetTokenizer
from .tokenization.tokenizer_classes import TercetWholeWordTokenizer as TercetWholeWordTokenizer
from .tokenization.tokenizer_classes import TercetWordPieceTokenizer as TercetWordPieceTokenizer
