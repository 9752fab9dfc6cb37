import pytest

from tercet import TercetError
from tercet.hub.model_card import check_languages, language_metadata


def test_a_region_or_a_script_goes_where_the_hub_takes_it():
    languages = ["EN", "zh_cn", "zh-hant-tw", " yue", "es-419"]
    check_languages(languages)
    assert language_metadata(languages) == {
        "language": ["en", "zh", "yue", "es"],
        "language_bcp47": ["zh-CN", "zh-Hant-TW", "es-419"],
    }


@pytest.mark.parametrize("language", ["Chinese", "中文", "zh CN"])
def test_a_name_that_is_no_code_is_refused_and_never_reaches_a_card(language):
    with pytest.raises(TercetError, match="such as en,zh"):
        check_languages(["en", language])
    assert language_metadata([language]) == {"language": None, "language_bcp47": None}
