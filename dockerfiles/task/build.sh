set -euo pipefail

# The pack holds base_commit and its ancestors, so there is no later commit to hide.
git init -q --template= -b main .
git index-pack --stdin < /inputs/history.pack > /dev/null
[[ -s /inputs/roots.txt ]] && cp /inputs/roots.txt .git/shallow
git update-ref --stdin < /inputs/tags.txt
git -c core.logAllRefUpdates=false reset -q --hard "$(< /inputs/commit.txt)"

bash -exo pipefail /inputs/install.sh

# What the install left is no part of a patch, and must survive `git clean`.
mkdir -p .git/info
git ls-files -z --others --exclude-standard --directory | sed -z 's/[][*?\\ ]/\\&/g; s|^|/|' | tr '\0' '\n' > /tmp/left
cat /tmp/left >> .git/info/exclude
rm /tmp/left
