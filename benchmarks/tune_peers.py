"""Tries sizes, rates and starts for the stock models that train against ours. Only validation data is scored.

Every setting gets the same arithmetic, so a larger model sees less text, and nothing here is timed.
"""

import sys
from dataclasses import replace
from typing import Any

import corpora
from harness import Figures, Places, main
from peer import Peer
from trials import apart, quality

from tercet.modeling.flops import TokenFlops

Setting = tuple[Peer, dict[str, int]]


def _try(corpus: corpora.Corpus, vocab_size: int, epochs: float, settings: dict[str, Setting]) -> Figures:
    """The first setting trains for `epochs`."""
    costs = [TokenFlops.of_shape(shape | {"vocab_size": vocab_size}).total for _, shape in settings.values()]
    figures = {}
    for (name, (peer, shape)), cost in zip(settings.items(), costs, strict=True):
        given: dict[str, Any] = {"config_overrides": shape, "num_train_epochs": epochs * costs[0] / cost}
        run = apart(quality, replace(corpus, test=()), peer, **given)
        figures[name] = {key: run[key] for key in ("epochs", "loss", "bleu") if key in run}
        print(name, figures[name], file=sys.stderr, flush=True)
    return figures


def marian(places: Places) -> Figures:
    def setting(width: int, layers: int, rate: float, start: float = 0.02) -> Setting:
        peer = Peer(rate, batch_size=64, dropout=0.0, initializer_range=start, expert=True)
        return peer, {"hidden_size": width, "encoder_layers": layers, "decoder_layers": layers}

    settings = {
        "width 128, 2+2 layers, rate 0.002": setting(128, 2, 2e-3),
        "rate 0.004": setting(128, 2, 4e-3),
        "weights of 0.05": setting(128, 2, 2e-3, 0.05),
        "3+3 layers": setting(128, 3, 2e-3),
        "width 192, rate 0.0015": setting(192, 2, 1.5e-3),
    }
    return _try(corpora.multi30k(places), 5248, 2, settings)


def bert(places: Places) -> Figures:
    def setting(width: int, rate: float, start: float = 0.02) -> Setting:
        peer = Peer(rate, batch_size=8, dropout=0.0, initializer_range=start, expert=True)
        return peer, {"hidden_size": width, "num_hidden_layers": 2}

    settings = {
        "width 128, 2 layers, rate 0.002": setting(128, 2e-3),
        "rate 0.0007": setting(128, 7e-4),
        "weights of 0.06": setting(128, 2e-3, 0.06),
        "width 64, rate 0.004, weights of 0.06": setting(64, 4e-3, 0.06),
    }
    return _try(corpora.zhwiki(places), 8681, 0.2, settings)


def _gpt2(corpus: corpora.Corpus, vocab_size: int, epochs: float, dropout: float) -> Figures:
    def setting(layers: int, rate: float, start: float, batch: int = 8) -> Setting:
        peer = Peer(rate, batch_size=batch, dropout=dropout, initializer_range=start, expert=True)
        return peer, {"hidden_size": 128, "num_hidden_layers": layers}

    settings = {
        "width 128, 2 layers, rate 0.002, 8 texts a batch": setting(2, 2e-3, 0.02),
        "weights of 0.05": setting(2, 2e-3, 0.05),
        "weights of 0.1": setting(2, 2e-3, 0.1),
        "rate 0.005": setting(2, 5e-3, 0.02),
        "4 layers": setting(4, 2e-3, 0.02),
    }
    return _try(corpus, vocab_size, epochs, settings)


def gpt2_wikitext2(places: Places) -> Figures:
    return _gpt2(corpora.wikitext2(places), 3194, 3, dropout=0.1)


def gpt2_zhwiki(places: Places) -> Figures:
    return _gpt2(replace(corpora.zhwiki(places), task="gpt"), 9958, 0.5, dropout=0.0)


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (marian, bert, gpt2_wikitext2, gpt2_zhwiki)})
