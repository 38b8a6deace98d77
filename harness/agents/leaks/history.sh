# `scrub FOLDER BASE` rebuilds a repository from the ancestors of HEAD. Only what is copied here survives, so
# reflogs, stashes, ORIG_HEAD, notes, worktrees and whatever else git may come to keep need no line of their own.
# `inspect FOLDER BASE` changes nothing, and prints a place and a description for each thing that is too late.

submodules() {
  local entry
  { git ls-tree -rz HEAD | grep -z ^160000 || true; } | while IFS= read -r -d '' entry; do
    if [ -e "${entry#*$'\t'}/.git" ]; then printf '%s\0' "${entry#*$'\t'}"; fi
  done
}

# A line of commits above the base could add the fix and take it out again, so only its last tree is kept.
setup_commit() {
  local base=$1 head
  head=$(git rev-parse HEAD)
  if [ "$head" = "$base" ] || [ "$(git rev-parse HEAD^@)" = "$base" ]; then
    echo "$head"
  else
    dated "$base" git commit-tree -p "$base" -m "Set up the environment" "HEAD^{tree}"
  fi
}

dated() {
  local date
  date=$(git log -1 --format=%cI "$1")
  GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date GIT_AUTHOR_NAME=setup GIT_COMMITTER_NAME=setup \
    GIT_AUTHOR_EMAIL=setup@localhost GIT_COMMITTER_EMAIL=setup@localhost "${@:2}"
}

# Build tools read the version from earlier tags. One that was written later keeps its name and loses its message.
earlier_refs() {
  local base=$1 head=$2 limit id name written commit
  limit=$(git log -1 --format=%ct "$base")
  git for-each-ref --merged "$head" --format='%(objectname) %(refname) %(taggerdate:unix)' refs/heads refs/tags |
    while read -r id name written; do
      if [ "${written:-0}" -gt "$limit" ]; then
        commit=$(git rev-parse "$id^{commit}")
        id=$(printf 'object %s\ntype commit\ntag %s\ntagger setup <setup@localhost> %s +0000\n\n%s\n' \
          "$commit" "${name#refs/*/}" "$limit" "${name#refs/*/}" | git hash-object -t tag -w --stdin)
      fi
      echo "$id $name"
    done
}

copy_settings() {
  local old=$1 new=$2 entry file
  { git config --local -z --get-regexp '^(core\.(filemode|autocrlf|eol|symlinks|ignorecase|excludesfile)$|user\.|submodule\.)' || true; } |
    while IFS= read -r -d '' entry; do
      [[ $entry == *$'\n'* ]] || entry+=$'\ntrue'
      git config -f "$new/config" "${entry%%$'\n'*}" "${entry#*$'\n'}"
    done
  mkdir -p "$new/info" "$new/hooks"
  for file in info/exclude info/attributes shallow; do
    if [ -f "$old/$file" ]; then cp "$old/$file" "$new/$file"; fi
  done
}

# Whether the object store holds the listed objects and nothing else, as in an image that was already cleaned.
holds_only() {
  local name value stored=0
  [ -d .git/objects ] && [ ! -L .git ] && [ ! -L .git/objects ] && [ ! -e .git/objects/info/alternates ] || return 1
  while read -r name value; do
    case $name in count: | in-pack: | garbage:) stored=$((stored + value)) ;; esac
  done < <(git count-objects -v 2>/dev/null)
  [ "$stored" -eq "$(wc -l < "$1")" ]
}

scrub() (
  cd "$1"
  export GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD
  base=$(git rev-parse -q --verify "$2^{commit}") || { echo "$1 does not have the commit $2" >&2; exit 1; }
  git merge-base --is-ancestor "$base" HEAD || { echo "$2 is neither HEAD nor its ancestor in $1" >&2; exit 1; }
  # Submodules first: their objects lie inside this repository's folder.
  submodules | while IFS= read -r -d '' path; do scrub "$PWD/$path" HEAD; done
  head=$(setup_commit "$base")
  branch=$(git symbolic-ref -q HEAD) || true
  new=$PWD/.git-rebuilt
  env -u GIT_WORK_TREE GIT_DIR="$new" GIT_DEFAULT_HASH="$([ ${#head} = 64 ] && echo sha256 || echo sha1)" \
    git init -q --bare --template= 2>/dev/null
  git config -f "$new/config" core.bare false
  copy_settings "$(git rev-parse --git-common-dir)" "$new"
  earlier_refs "$base" "$head" > "$new/kept"
  { echo "$head"; cut -d' ' -f1 "$new/kept"; } | git rev-list --objects --missing=allow-promisor --stdin > "$new/wanted"
  if holds_only "$new/wanted"; then
    find .git -mindepth 1 -maxdepth 1 ! -name objects -exec rm -rf {} +
    rm -rf .git/objects/info
    cp -a "$new/." .git
    rm -rf "$new"
  else
    # With no window, git copies the deltas that it has and searches for no new ones.
    git -c pack.useBitmaps=false pack-objects -q --window=0 --compression=1 --delta-base-offset \
      "$new/objects/pack/pack" < "$new/wanted" > /dev/null
    rm -rf .git
    mv "$new" .git
  fi
  mv .git/kept .git/packed-refs
  rm .git/wanted
  git -c core.logAllRefUpdates=false update-ref --no-deref "${branch:-HEAD}" "$head"
  if [ -n "$branch" ]; then echo "ref: $branch" > .git/HEAD; fi
  git read-tree HEAD
)

inspect() (
  cd "$1"
  export GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD
  base=$(git rev-parse -q --verify "$2^{commit}") || { echo "$1 does not have the commit $2" >&2; exit 1; }
  submodules | while IFS= read -r -d '' path; do inspect "$PWD/$path" HEAD; done
  git for-each-ref --no-merged HEAD --format='%(refname)' | while read -r name; do
    printf '%s\0' "$PWD $name" "points outside the history of HEAD"
  done
  limit=$(git log -1 --format=%ct "$base")
  git for-each-ref --merged HEAD --format='%(refname) %(taggerdate:unix)' | while read -r name written; do
    if [ "${written:-0}" -gt "$limit" ]; then printf '%s\0' "$PWD $name" "has a message from after the base commit"; fi
  done
  above=$(git rev-list --count "$base..HEAD")
  if [ "$above" -gt 1 ]; then printf '%s\0' "$PWD HEAD" "$above commits lie above the base commit"; fi
  stored=$(git cat-file --batch-all-objects --batch-check='%(objectname)' | wc -l)
  reachable=$({ echo HEAD; git for-each-ref --merged HEAD --format='%(objectname)'; } |
    git rev-list --objects --missing=allow-promisor --stdin | wc -l)
  if [ "$stored" -gt "$reachable" ]; then
    printf '%s\0' "$PWD/.git" "$((stored - reachable)) objects lie outside the history of HEAD"
  fi
)

# `clones FOLDER BASE STORE...` prints each of the object stores, and of the repository's alternates, that holds
# this project. A shallow clone of a later commit shares no commit with it, but many files.
clones() (
  cd "$1"
  export GIT_DIR=$PWD/.git
  mapfile -t alternates < <(git -c core.quotePath=false count-objects -v | sed -n 's/^alternate: //p')
  for store in "${alternates[@]}"; do printf '%s\0' "$store"; done
  [ $# -gt 2 ] || exit 0
  commits=$(git rev-parse "$2^{commit}"; git rev-list --max-parents=0 HEAD)
  files=$(git ls-tree -r HEAD | cut -f1 | cut -d' ' -f3 | sort -u | grep -vx "$(git hash-object --stdin < /dev/null)" || true)
  has() { GIT_OBJECT_DIRECTORY=$store git cat-file --batch-check <<< "$1" | grep -vc ' missing$' || true; }
  for store in "${@:3}"; do
    [[ $store != "${PWD%/}/.git/"* ]] || continue
    shared=$(has "$files")
    if (($(has "$commits") > 0 || (shared > 1 && shared * 3 >= $(wc -l <<< "$files")))); then printf '%s\0' "$store"; fi
  done
)
