"""Recognizes what a spreadsheet shows where a formula has failed, such as #N/A. Such a cell holds no value."""

# They are listed, since a label such as #WOW! has the same shape.
_BY_LANGUAGE = {
    "English": "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #CONNECT! #BUSY! "
    "#UNKNOWN! #EXTERNAL! #PYTHON! #TIMEOUT! #GETTING_DATA #ERROR!",
    "Czech": "#NENÍ_K_DISPOZICI #DĚLENÍ_NULOU! #HODNOTA! #ODKAZ! #NÁZEV? #ČÍSLO!",
    "Danish and Norwegian": "#I/T #DIVISION/0! #VÆRDI! #VERDI! #REFERENCE! #NAVN?",
    "Dutch": "#N/B #DEEL/0! #WAARDE! #VERW! #NAAM? #GETAL! #LEEG!",
    "French": "#VALEUR! #NOM? #NOMBRE! #NUL!",
    "German": "#NV #WERT! #BEZUG! #ZAHL! #ÜBERLAUF!",
    "Italian and Portuguese": "#N/D #VALORE! #VALOR! #RIF! #NOME? #NÚM! #NULLO! #NULO!",
    "Polish": "#N/D! #DZIEL/0! #ARG! #ADR! #NAZWA? #LICZBA! #ZERO!",
    "Russian": "#Н/Д #ДЕЛ/0! #ЗНАЧ! #ССЫЛКА! #ИМЯ? #ЧИСЛО! #ПУСТО!",
    "Spanish": "#¡DIV/0! #¡VALOR! #¡REF! #¿NOMBRE? #¡NUM! #¡NULO!",
    "Swedish": "#SAKNAS! #VÄRDEFEL! #REFERENS! #NAMN? #OGILTIGT!",
    "Turkish": "#YOK #SAYI/0! #DEĞER! #BAŞV! #AD? #SAYI! #BOŞ!",
}
_OF_LIBREOFFICE = [f"Err:{number}" for number in range(501, 541)]
_MAX_CHARACTERS = 30

ERROR_VALUES = frozenset(map(str.lower, [*" ".join(_BY_LANGUAGE.values()).split(), *_OF_LIBREOFFICE]))


def is_error_value(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) < _MAX_CHARACTERS and cell.strip().lower() in ERROR_VALUES
