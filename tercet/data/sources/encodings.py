"""Tells UTF-8, GB18030, Big5 and Windows-1252 apart, or says that it cannot.

The general detectors always answer, and on a short file often wrongly. Here each reading is scored by how usual its
characters are, and only a clear winner is taken.
"""

import re
from collections.abc import Sequence

NAMES = {"utf-8": "UTF-8", "gb18030": "GBK or GB18030", "cp950": "Big5", "cp1252": "Windows-1252"}

# About half of any Chinese text, in both scripts.
_FREQUENT = frozenset(
    "的一是不了在人有我他她这這个個们們中来來上大为為和国國地到以说說时時要就出会會可也你对對生能而子那得于於着著下自之年过過"
    "发發后後作里裡用道行所然家种種事成方多经經么麼去法学學如都同现現当當没沒动動面起看定天分还還进進好小部其些主样樣理心本前"
    "开開但因只从從想实實日军軍者意无無力它与與长長把机機十民第公此已工使情明性知全三又关關点點正业業外将將两兩高间間由问問很"
    "最重并並物手应應战戰向头頭文体體政美相见見被利什二等产產或新己制身果加西斯月话話合回特代内內信表化老给給世位次度门門任常"
    "先海通教儿兒原东東声聲提立及比员員解水名真论論处處走义義各入几幾口认認条條平系气氣题題活更别別打女变變四神总總何电電数數"
    "安少报報才结結反受目太量再感建务務做接必场場件计計管期市直德资資命山金指克许許统統区區保至队隊形社便空决決治展马馬科司五"
    "吗嗎呢吧啊请請谢謝爱愛喜欢歡吃喝买買今早晚北京南车車书書猫貓狗，。、？！：；“”‘’「」《》（）…—"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_WESTERN_SIGNS = frozenset("‘’“”„‚«»…–—•€£¥©®™°§±×·½¼¾²³µ¡¿ºª\xa0")
_PLAUSIBLE = 1.15  # Chinese scores about 1.5, and Korean that is misread as Chinese about 1
_CLEAR_LEAD = 0.5  # of the winner's score over the next


def guess_encoding(lines: Sequence[bytes]) -> str | None:
    """From lines that are not pure ASCII. None where no reading is clearly the right one."""
    if _text(lines, "utf-8") is not None:
        return "utf-8"
    scores = {name: _score(text, name) for name in NAMES if name != "utf-8" and (text := _text(lines, name))}
    (best, score), (_, second), *_ = [*sorted(scores.items(), key=lambda item: -item[1]), ("", -2.0), ("", -2.0)]
    return best if score >= _PLAUSIBLE and score - second >= _CLEAR_LEAD else None


def _text(lines: Sequence[bytes], encoding: str) -> str | None:
    """The lines that decode, if most do. The others are broken, and will be reported by their numbers."""
    texts = []
    for line in lines:
        try:
            texts.append(line.decode(encoding))
        except UnicodeError:
            continue
    whole = len(texts) == len(lines) or (len(texts) >= len(lines) / 2 and len(texts) >= 2)
    return "".join(texts)[:100_000] if whole else None


def _score(text: str, encoding: str) -> float:
    """The mean over the characters outside ASCII: 2 for a frequent one, 1 for a common one, and -2 for an odd one."""
    points = []
    for run in _NOT_ASCII.finditer(text):
        if encoding == "cp1252":
            around = text[max(0, run.start() - 1) : run.start()] + text[run.end() : run.end() + 1]
            points += [2 if _is_western(run[0], around) else -2] * len(run[0])
        else:
            points += [2 if char in _FREQUENT else 1 if _is_common_chinese(char) else -2 for char in run[0]]
    return sum(points) / max(1, len(points))


def _is_western(run: str, around: str) -> bool:
    """Accented letters stand inside words, one or two at a time. Chinese that is misread as them comes in long runs."""
    letters = [char for char in run if char not in _WESTERN_SIGNS]
    in_a_word = len(run) == 1 or not letters or any(map(str.isalpha, around))
    return len(run) <= 3 and len(letters) <= 2 and all(map(str.isalpha, letters)) and in_a_word


def _is_common_chinese(char: str) -> bool:
    """Among the signs, or the first level of characters, of either standard."""
    simplified, traditional = char.encode("gb2312", "ignore"), char.encode("big5", "ignore")
    return (
        simplified[:1] in (b"\xa1", b"\xa3") or b"\xb0" <= simplified < b"\xd8" or b"\xa4" <= traditional < b"\xc6\x7f"
    )
