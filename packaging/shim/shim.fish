# Makes each agent's name its shim, in fish. `pinfold-shim on` has the shell read this.

for agent in aider claude codex copilot gemini opencode
    function $agent --inherit-variable agent
        /usr/lib/pinfold/shim/$agent $argv
    end
end

# For the programs that the shell starts. The user's own files may put another directory first.
function _pinfold_shim_first --on-event fish_prompt
    set -gx PATH /usr/lib/pinfold/shim (string match -v -- /usr/lib/pinfold/shim $PATH)
end
_pinfold_shim_first
