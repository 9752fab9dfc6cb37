#!/bin/sh
# A browser for the tests of the report, unless there is one: install_chromium.sh PYTHON
# If this fails, those tests skip and say why.
for program in "${CHROMIUM:-chromium}" chromium-browser google-chrome; do
    command -v "$program" >/dev/null && exit 0
done
if [ "$(id -u)" = 0 ] && [ -f /etc/debian_version ]; then
    apt-get update -qq && apt-get install -y -qq chromium >/dev/null && exit 0
fi
"$1" -m playwright install --only-shell chromium || echo "No Chromium could be installed." >&2
