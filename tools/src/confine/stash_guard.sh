# Git's clean filter for the protected file $1.
#
# A stash that holds such a file fails after it has reverted the others, and then can't be applied.
# This fails it earlier, as it fills its own index, when nothing has been changed.
case $GIT_INDEX_FILE in
*.stash.*)
    if ! git cat-file blob "HEAD:$1" 2>/dev/null | cmp -s - "$1"; then
        echo "convoke: $1 is protected, so nothing was stashed. Leave it out: git stash push [-u] -- ':/' ':/!$1'" >&2
        exit 1
    fi
    ;;
esac
exec cat
