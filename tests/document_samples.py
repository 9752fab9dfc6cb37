"""A document of each text format, and translators that need no model."""

import random
import tempfile
from pathlib import Path

from tercet.translation.formats.registry import translate_document

AWKWARD = "<b>甲 & *乙* | \"丙\" 'd' `e` [f](g) \\n &amp; ]]> _h_"
_BITS = [*"中“”。 a1<>&*_|\"'`[]()#-+=!:~\\%\n\0", "**", "1. ", "&amp;", "<b>", "-->", "\n\n", "word"]


def copy(segments):
    return [segment.texts for segment in segments]


def changing(change):
    """Make a translator that applies `change` to each text, and leaves the markup in place."""
    return lambda segments: [[text and change(text) for text in segment.texts] for segment in segments]


def at_random(seed):
    """Make a translator that puts any text, or none, on both sides of each markup."""
    choose = random.Random(seed)

    def text():
        return "".join(choose.choices(_BITS, k=choose.randrange(5)))

    def translation(segment):
        return [*(text() for _ in segment.markups), text() + "文" + text()]

    return lambda segments: [translation(segment) for segment in segments]


upper = changing(str.upper)
awkward = changing(lambda text: AWKWARD)


def translated_bytes(extension, content, translate, encoding=None):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, f"source{extension}"), Path(folder, f"target{extension}")
        source.write_bytes(content)
        translate_document(source, target, translate, encoding)
        return target.read_bytes()


def translated(extension, text, translate=upper):
    return translated_bytes(extension, text.encode(), translate).decode()


def segments_of(extension, content):
    """Return each segment as its location and its text, in which ¦ stands for markup."""
    found = []

    def recording(segments):
        for segment in segments:
            found.append((segment.location, "¦".join(segment.texts)))
        return copy(segments)

    translated_bytes(extension, content.encode() if isinstance(content, str) else content, recording)
    return found


def texts_of(extension, content):
    return [text for _, text in segments_of(extension, content)]


MARKDOWN = """\
---
title: Front matter
---

# A title #

Underlined
==========

Some *soft* and __strong__ words, wrapped
by hand, with `code` and a [link](https://example.com/a_b "Tip").\\
After a break[^1] &amp; ![a cat](cat.png) \\*.

> 1. Quoted and
>    ~~struck~~ [there][ref], not [ref].

- [x] Done

| Name | Use |
|------|----:|
| `a\\|b` | This \\| that |

```python
print("code")
```

    indented code

<p align="center">In <b>HTML</b></p>

[^1]: A note.

[ref]: https://example.com
"""

HTML = """\
<!DOCTYPE html>
<html><head><title>Tea &amp; cake</title>
<meta name=description content="A shop"><meta name="viewport" content="width=device-width"><meta charset="utf-8">
<style>p > b { color: red }</style><script>if (a < b) say("<p>hello</p>")</script></head>
<body><nav><a href="/">Home</a> | <a href='/about' title=Us>About</a></nav>
<P CLASS=lead>Some <b>bold</b>   words,
   with <code>code()</code> and <img src="a.png" alt='a "cat"'/>.<br>Next&nbsp;line<!-- a comment -->
<ul><li translate="no">Brand<li>Item <span class="x notranslate">Name</span></ul>
<div translate=no title="Kept"><p>Kept</p><p translate="yes">Again</p></div>
<pre>kept  too</pre><input type="submit" value="Send"><input value="id" placeholder="Your name">
</body></html>
"""

SRT = """\
7
00:00:01,000 --> 00:00:02,500 X1:10 X2:20
{\\an8}One sentence that goes on and on
over both of its lines.

9
00:00:03,000 --> 00:00:04,000
- Who is <b>there</b>?
- Me.

10
00:00:05,000 --> 00:00:06,000
<i>In italics</i>
<i>twice.</i>

11
00:00:07,000 --> 00:00:08,000
1984
"""

VTT = """\
WEBVTT - A film
Kind: captions

NOTE A note
on two lines

STYLE
::cue { color: red }

intro
00:01.000 --> 00:02.000 align:start line:0
<v Ann>Tea &amp; <c.loud>cake</c>
<v Bob>Yes <00:01.500>please

00:03.000 --> 00:04.000
Good
bye
"""

JSON = """\
{
\t"menu" : {"open": "Open \\"it\\"", "open": "Again", "size": 1.50, "on": true},
\t"@menu": {"description": "For translators"},
\t"days": ["Monday", ["caf\\u00e9 \\/ bar"], "", "12"],
\t"help": " First line.\\nSecond line.\\n",
\t"files": "{n, plural, one {# file} other {# files in {folder}}}"
}
"""

PO = """\
# A comment
msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\\n"
"Plural-Forms: nplurals=3; plural=n%3;\\n"

#: main.c:1
msgctxt "menu"
msgid "Open"
msgstr ""

msgid "Open"
msgstr "Offen"

#, fuzzy
msgid "Close"
msgstr "Zu"

#, c-format
msgid "%d file"
msgid_plural "%d files, 100%% of them"
msgstr[0] ""
msgstr[1] ""
msgstr[2] ""

msgid ""
"Say \\"hi\\" "
"now\\n"
msgstr ""

#~ msgid "Old"
#~ msgstr ""
"""

XLIFF_1 = """\
<?xml version='1.0'?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
 <file original="é" source-language="en" datatype="plaintext"><body>
  <trans-unit id="1">
   <source>Tea &amp; <g id="1">cake</g><x id="2"/> for <ph id="3">{name}</ph></source>
   <note>A note</note>
  </trans-unit>
  <trans-unit id="2"><source>Done</source><target>Fertig</target></trans-unit>
  <trans-unit id="3"><source><![CDATA[a < b]]></source><target state="new"/></trans-unit>
  <trans-unit id="4"><source>Copied</source><target state='needs-translation'>Copied</target></trans-unit>
  <trans-unit id="5"><source>Hotel</source><target state="final">Hotel</target></trans-unit>
  <group translate="no"><trans-unit id="6"><source>Brand</source></trans-unit></group>
 </body></file>
</xliff>
"""

XLIFF_2 = """\
<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="zh">
 <file id="f"><unit id="1">
  <segment state="initial"><source>Press <pc id="1">here</pc><ph id="2"/></source></segment>
  <ignorable><source> </source></ignorable>
  <segment><source>Buy <mrk id="m" translate="no">Brand</mrk></source><target></target></segment>
 </unit></file>
</xliff>
"""

SAMPLES = [
    (".txt", "  One line. \n\n\tAnother\u2028one\n12"),
    (".md", MARKDOWN),
    (".html", HTML),
    (".srt", SRT),
    (".vtt", VTT),
    (".json", JSON),
    (".po", PO),
    (".xlf", XLIFF_1),
    (".xliff", XLIFF_2),
]
