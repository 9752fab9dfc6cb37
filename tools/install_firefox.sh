#!/bin/sh
# A second browser for the slow tests of the report, on Debian and as root. Elsewhere those tests skip and say why.
command -v "${FIREFOX:-firefox-esr}" >/dev/null && exit 0
if [ "$(id -u)" = 0 ] && [ -f /etc/debian_version ]; then
    apt-get update -qq && apt-get install -y -qq --no-install-recommends firefox-esr >/dev/null && exit 0
fi
echo "No Firefox was installed, so the report is tested in Chromium only." >&2
