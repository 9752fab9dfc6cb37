#!/bin/sh
# Installs the package into a new environment outside the checkout, and uses it there: check_install.sh [wheel|git]
# That environment gets the oldest release of each library that setup.py admits, and .venv has the newest.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
newest=$root/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

if [ "${1:-wheel}" = git ]; then
    package="git+file://$root"
else
    mkdir source
    cp -r "$root/tercet" "$root/tercet_command.py" "$root/setup.py" "$root/pyproject.toml" "$root/README.md" "$root/LICENSE" source
    "$newest" -m pip wheel --quiet --no-deps --wheel-dir . ./source
    package=$(echo ./tercet-*.whl)
fi
oldest=$(sed -n 's/.*"transformers>=\([0-9.]*\),.*/\1/p' "$root/setup.py")
# "numpy>=2,<3" becomes numpy==2.0.*. torch stays at the version of install_torch.sh, which has a CPU build everywhere.
sed -n '/install_requires/,/^    \]/s/^ *"\([^>]*\)>=\([0-9.]*\).*/\1==\2/p' "$root/setup.py" |
    sed '/^torch=/d; s/==[0-9]*$/&.0/; s/$/.*/' >oldest.txt
"$newest" -m venv fresh
sh "$root/tools/install_torch.sh" fresh/bin/python
export HF_MODULES_CACHE="$work/modules" TERCET_CACHE="$work/cache"

echo "With only torch and transformers $oldest: folders that the newest transformers saved"
fresh/bin/pip install --quiet --constraint oldest.txt "transformers==$oldest"
"$newest" "$root/tests/every_task.py" new 2>training.log || { cat training.log; exit 1; }
fresh/bin/python "$root/tests/use_folders.py" copies new/*/ >old-reads-new.json
"$newest" "$root/tests/use_folders.py" copies-2 new/*/ >new-reads-new.json

echo "The installed package"
fresh/bin/pip install --quiet --constraint oldest.txt "$package" "transformers==$oldest" pytest hypothesis
test -f fresh/lib/python*/site-packages/tercet/py.typed
fresh/bin/tercet demo --output_dir demo
fresh/bin/accelerate launch -m tercet train gpt --train_file demo/data/train.tsv --columns 2 --max_steps 5 --output_dir gpt
OMP_NUM_THREADS=1 fresh/bin/pytest -q -p no:cacheprovider "$root/tests/modeling" "$root/tests/pipelines" \
    "$root/tests/configuration/test_configs.py" "$root/tests/configuration/test_stock_names.py" \
    "$root/tests/architectures/test_stock_parity.py" "$root/tests/architectures/test_loading.py" \
    "$root/tests/hub/test_uploading.py" "$root/tests/test_promises.py" "$root/tests/tasks/test_labels.py" \
    "$root/tests/tasks/test_entities.py" "$root/tests/tasks/test_layouts.py" "$root/tests/training/test_counted_init.py"

echo "With the newest transformers: folders that $oldest saved"
fresh/bin/python "$root/tests/every_task.py" old 2>training.log || { cat training.log; exit 1; }
fresh/bin/python "$root/tests/use_folders.py" copies-3 old/*/ >old-reads-old.json
"$newest" "$root/tests/use_folders.py" copies-4 old/*/ >new-reads-old.json
PYTHONPATH="$root/tests" "$newest" -c '
import json, use_folders
for saver in ("new", "old"):
    use_folders.compare(*(json.load(open(f"{reader}-reads-{saver}.json")) for reader in ("new", "old")))'
echo "All is well."
