# shellcheck shell=sh
# Makes each agent's name its shim, in sh, bash and zsh. `pinfold-shim on` has the shell read this.

# For the programs that the shell starts.
_pinfold_shim_first() {
    set -- "$?" /usr/lib/pinfold/shim
    case $PATH in
    "$2":*) ;;
    *":$2:"*) PATH=$2:${PATH%%":$2:"*}:${PATH#*":$2:"} ;;
    *) PATH=$2:${PATH%":$2"} ;;
    esac
    # A prompt may show the last command's status.
    return "$1"
}
_pinfold_shim_first || true

# The user's own files come later, and most put ~/.local/bin first. So PATH is mended at each prompt,
# and each agent has a function, which comes before all of PATH. After `function`, no alias is expanded.
for _pinfold_agent in aider claude codex copilot gemini opencode; do
    if [ -n "${BASH_VERSION:-}${ZSH_VERSION:-}" ]; then
        eval "function $_pinfold_agent { /usr/lib/pinfold/shim/$_pinfold_agent \"\$@\"; }"
    else
        eval "$_pinfold_agent() { /usr/lib/pinfold/shim/$_pinfold_agent \"\$@\"; }"
    fi
done
unset _pinfold_agent
if [ -n "${BASH_VERSION:-}" ]; then
    # By a variable, since an exported PROMPT_COMMAND reaches shells that lack the function.
    _pinfold_shim_hook=_pinfold_shim_first
    case ${PROMPT_COMMAND:-} in
    *_pinfold_shim_hook*) ;;
    *) PROMPT_COMMAND="\${_pinfold_shim_hook-}${PROMPT_COMMAND:+
$PROMPT_COMMAND}" ;;
    esac
elif [ -n "${ZSH_VERSION:-}" ]; then
    eval 'precmd_functions=(${precmd_functions:#_pinfold_shim_first} _pinfold_shim_first)'
fi
