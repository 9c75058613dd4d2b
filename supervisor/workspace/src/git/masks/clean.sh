#!/bin/sh
# Git's clean filter for a file that pinfold hides. Git gives it the file's name, and the stand-in on
# standard input, and stages what it prints. It prints what is already staged, so nothing changes.

git cat-file blob ":0:$1" 2>/dev/null && exit
printf 'pinfold: %s is hidden in this session, so git would record a stand-in for it\n' "$1" >&2
printf '  leave it out, or stage it outside; "pinfold why" says there how to show it\n' >&2
exit 1
