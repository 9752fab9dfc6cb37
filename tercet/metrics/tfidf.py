"""Makes the TF-IDF features that the baselines use."""

from typing import Any


def tfidf_vectorizer() -> Any:
    """Return scikit-learn's vectorizer for character 1- to 3-grams. They need no word boundaries, so Chinese works."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to load

    return TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
