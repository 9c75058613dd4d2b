#!/bin/sh
# Runs git in a session in which pinfold hides some files, so that git passes over their stand-ins.
#
# Git does not look at a file whose index entry has the skip-worktree bit. So a command that stages
# files is run on a copy of the index, in which each hidden file has such an entry. Those marks are
# taken out again before the copy becomes the index, so the user's own git never sees them.

# Prints "TAG NAME" for each hidden file in this repository. The tag is ? if the file is untracked, S
# if it has the skip-worktree bit, and H if it does not. The name is quoted as update-index reads it.
list_masked_files() {
    # Pinfold replaces the next line with calls to list_files.
    : THE_MASKS
}

# Each argument is an absolute path. One that starts with ! is left out of the directory around it.
# shellcheck disable=SC2317 # The lines that pinfold adds call it.
list_files() {
    for path; do
        shift
        case $path in
        "$work_tree"/*) set -- "$@" ":(literal)${path#"$work_tree"/}" ;;
        "!$work_tree"/*) set -- "$@" ":(literal,exclude)${path#"!$work_tree"/}" ;;
        esac
    done
    [ $# -eq 0 ] || plumbing ls-files -t --cached --others -- "$@"
}

# Runs git on the index that $index names, whatever options and variables the caller has set. The shared
# part of a split index is never rewritten, since the marks would stay in it.
plumbing() (
    unset GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS
    GIT_INDEX_FILE=$index GIT_DIR=$git_directory GIT_WORK_TREE=$work_tree \
        exec git -C "$work_tree" -c core.quotePath=true -c core.hooksPath=/dev/null \
        -c splitIndex.maxPercentChange=100 ${keep_marks:+-c "$keep_marks"} "$@"
)

# Prints the names with the tag $1 in the listing $2. A name that ends in / is another repository.
names_tagged() {
    printf '%s\n' "$2" | sed -n -e '/\/"\{0,1\}$/d' -e "s/^$1 //p"
}

# Runs update-index with the other arguments on the lines in $1, if there are any.
update_index() {
    lines=$1
    shift
    [ -z "$lines" ] || printf '%s\n' "$lines" | plumbing update-index "$@"
}

# Prints an --index-info line with the mode $1 for each untracked hidden file. Mode 0 removes an entry.
placeholders() {
    [ -z "$untracked" ] || printf '%s\n' "$untracked" | sed "s/^/$1 $empty_blob	/"
}

mark_hidden_files() {
    [ -z "$untracked" ] || empty_blob=$(plumbing hash-object --stdin </dev/null) || return
    update_index "$(placeholders 100644)" --index-info &&
        update_index "$(printf '%s\n' "$tracked" "$untracked" | sed '/^$/d')" --skip-worktree --stdin
}

# The command may have removed an entry, and a bit that the user had set must stay.
unmark_hidden_files() {
    update_index "$(placeholders 0)" --index-info || return
    [ -n "$tracked" ] || return 0
    after=$(list_masked_files) || return
    ours=$({
        names_tagged S "$listing"
        echo
        names_tagged S "$after"
    } | awk '$0 == "" { is_after = 1; next } !is_after { theirs[$0]; next } !($0 in theirs)')
    update_index "$ours" --no-skip-worktree --stdin
}

# Sets $tracked and $untracked to the hidden files that need a mark. Only "add" can take in an
# untracked file, and a commit or a stash would record its placeholder.
find_hidden_files() {
    listing=$(list_masked_files) || fail "they cannot be listed" "see git's message above"
    tracked=$(names_tagged H "$listing")
    untracked=
    [ "$treatment" != add ] || untracked=$(names_tagged '?' "$listing")
}

# Copies the index, if there is one yet, to $1. Git compares the index's time with those of its entries
# to notice a file that changed just as it was staged, so the time is copied too.
copy_index_to() {
    [ ! -e "$index" ] || cp -p "$index" "$1" || return
    index=$1
}

# Runs git on a marked copy of the index at $1, with the other arguments, and sets $status.
run_on_copy() {
    { copy_index_to "$1" && mark_hidden_files; } ||
        fail "its copy cannot be prepared" "see the message above"
    shift
    # In a sparse checkout, git otherwise takes the bit off every file that exists.
    keep_marks=sparse.expectFilesOutsideOfPatterns=true
    # A collection of garbage would outlive the copy, and then take what is staged for garbage.
    GIT_INDEX_FILE=$index git -c gc.auto=0 -c maintenance.auto=false \
        -c splitIndex.maxPercentChange=100 -c "$keep_marks" "$@"
    status=$?
}

fail() {
    printf 'pinfold: cannot keep hidden files out of git'\''s index: %s\n  %s\n' "$1" "$2" >&2
    exit 128
}

explain_hidden_files() {
    printf 'pinfold: git cannot stage or change these files, which are hidden in this session\n' >&2
    printf '%s\n' "$tracked" "$untracked" | sed -e '/^$/d' -e 's/^/    /' | sed 10q >&2
    printf '  if the command needs one, run it outside; "pinfold why" says there how to show it\n' >&2
}

# Holds git's own lock on the index, so that no other git changes it before the copy replaces it.
run_and_keep_index() {
    real_index=$index
    copy=$index.pinfold
    # The shell handles a signal only once git has ended, and then goes on to release the lock.
    trap : HUP INT PIPE QUIT TERM
    (set -C && : >"$real_index.lock") ||
        fail "it cannot be locked" "if another git is running, try again; if one crashed, remove its index.lock"
    trap 'rm -f "$copy" "$real_index.lock"' EXIT
    # A session that was killed may have left these.
    rm -f "$copy" "$copy.lock"
    # The user may have staged a hidden file just before the lock was taken.
    find_hidden_files
    run_on_copy "$copy" "$@"
    trap '' HUP INT PIPE QUIT TERM
    { unmark_hidden_files && mv -f "$copy" "$real_index"; } ||
        fail "the new index cannot be saved" "see the message above, and check with git status"
}

run_and_discard_index() {
    trap : HUP INT PIPE QUIT TERM
    scratch=$(mktemp -d "${TMPDIR:-/tmp}/pinfold-git.XXXXXX") ||
        fail "no temporary directory can be made" "check TMPDIR"
    trap 'rm -rf "$scratch"' EXIT
    run_on_copy "$scratch/index" "$@"
}

# Sets $command, its first argument $action, and $option_count, the number of words before it.
find_command() {
    option_count=0
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help | -v | --version) return 1 ;;
        -C | -c | --git-dir | --work-tree | --namespace | --config-env | --attr-source | --super-prefix) words=2 ;;
        -*) words=1 ;;
        *) command=$1 action=${2-} && return ;;
        esac
        [ $# -ge "$words" ] || return 1
        shift "$words"
        option_count=$((option_count + words))
    done
    return 1
}

# Asks git the question in $1 and $2, with the options that are before the command in the other
# arguments, and sets $answer. A path can end in a newline, which the dot keeps from being dropped.
ask_git() {
    subcommand=$1 subject=$2 position=0
    shift 2
    for word; do
        shift
        position=$((position + 1))
        [ "$position" -gt "$option_count" ] || set -- "$@" "$word"
    done
    answer=$(git "$@" "$subcommand" "$subject" 2>/dev/null </dev/null && echo .) && answer=${answer%??}
}

# Sets $treatment, or fails if the command is not one of those that need the wrapper.
choose_treatment() {
    case "$command $action" in
    *" --help" | "stash list" | "stash show" | "stash drop" | "stash clear") return 1 ;;
    "stash pop" | "stash apply" | "stash branch") treatment=explain ;;
    "add "* | "stage "*) treatment=add ;;
    "commit "* | "stash "*) treatment=keep ;;
    "status "* | "diff "*) treatment=discard ;;
    "checkout "* | "merge "* | "pull "* | "rebase "* | "reset "* | "restore "* | "switch "*) treatment=explain ;;
    *) return 1 ;;
    esac
}

# Follows aliases, but only so far, since they can form a loop.
choose_treatment_through_aliases() {
    for _ in 1 2 3 4; do
        choose_treatment && return
        ask_git config "alias.$command" "$@" || return
        count=$option_count
        set -f
        # shellcheck disable=SC2086 # An alias is a list of words.
        find_command $answer "$action" || return
        set +f
        option_count=$count
    done
    return 1
}

# Whether the command stashes the work tree's changes by itself before it starts.
would_stash() {
    case $command in merge | pull | rebase) ;; *) return 1 ;; esac
    case " $* " in
    *" --no-autostash "* | *" --abort "* | *" --continue "* | *" --quit "* | *" --skip "*) return 1 ;;
    *" --autostash "*) return 0 ;;
    esac
    for section in merge pull rebase; do
        [ "$command" = pull ] || [ "$command" = "$section" ] || continue
        ask_git config "$section.autoStash" "$@" || continue
        case $answer in true | yes | on | 1) return 0 ;; esac
    done
    return 1
}

# After this, "git" is the next one on PATH.
remove_self_from_path() {
    rest=$PATH: kept=
    while [ -n "$rest" ]; do
        # shellcheck disable=SC3013 # Every shell has -ef, and POSIX has had it since 2024.
        [ "${rest%%:*}/git" -ef "$0" ] || kept=$kept${rest%%:*}:
        rest=${rest#*:}
    done
    PATH=${kept%:}
}

keep_marks=
remove_self_from_path
find_command "$@" || exec git "$@"
choose_treatment_through_aliases "$@" || exec git "$@"

ask_git rev-parse --show-toplevel "$@" || exec git "$@"
work_tree=$answer
ask_git rev-parse --absolute-git-dir "$@" || exec git "$@"
git_directory=$answer
case ${GIT_INDEX_FILE-} in
"") index=$git_directory/index ;;
/*) index=$GIT_INDEX_FILE ;;
*) index=$work_tree/$GIT_INDEX_FILE ;;
esac

find_hidden_files
[ -n "$tracked$untracked" ] || exec git "$@"

case $treatment in
add)
    run_and_keep_index "$@"
    # This is git's status when it was asked by name for a path that it passes over.
    [ "$status" -ne 1 ] || explain_hidden_files
    ;;
keep)
    run_and_keep_index "$@"
    # A stash cannot reset a hidden file that has a staged change.
    [ "$status" -eq 0 ] || [ "$command" != stash ] || explain_hidden_files
    ;;
discard) run_and_discard_index "$@" ;;
explain)
    # These write files, and must fail rather than pass over a hidden one. Some also run hooks and
    # commands in other repositories, which GIT_INDEX_FILE would mislead.
    if [ -n "$tracked" ] && would_stash "$@"; then
        printf 'pinfold: git would put your changes away, fail at a hidden file, and not bring them back\n' >&2
        explain_hidden_files
        exit 128
    fi
    git "$@"
    status=$?
    [ "$status" -eq 0 ] || explain_hidden_files
    ;;
esac
exit "$status"
