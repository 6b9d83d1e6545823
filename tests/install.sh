#!/usr/bin/env bash
# Install from a built wheel and from the git history, each into a clean environment, and run the demo there.
set -euo pipefail
python=${1:-python3}
uv=${UV:-uv}
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$uv" build --quiet --out-dir dist "$checkout"
for source in dist/*.whl "git+file://$checkout"; do
  "$uv" venv --quiet --clear --python "$python" env
  "$uv" pip install --quiet --python env "$source"
  env/bin/varimp demo -o report.html >shown.txt
  grep -q "contract .* needed" shown.txt
  test -s report.html
  test -f env/lib/python*/site-packages/varimp/py.typed
  echo "$(env/bin/python --version): the demo runs from $source"
done
