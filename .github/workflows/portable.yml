# The tests that run on macOS and on Linux alike. .ci/run has the rest, which need root on Linux.
name: portable

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, macos-15, macos-26, macos-15-intel, ubuntu-24.04]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Install the oldest Rust that is supported
        run: |
          rustup toolchain install 1.94.0 --profile minimal --component clippy
          rustup default 1.94.0
      - name: Allow user namespaces, as there is no daemon
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked -p pinfold-policy seatbelt
      - run: cargo test --locked -p pinfold --test portable
      - name: Run the self-test
        if: ${{ !cancelled() }}
        run: cargo run --locked -p pinfold -- doctor --self-test
      - name: Run the real Claude against a scripted API
        if: ${{ !cancelled() && runner.os == 'macOS' }}
        run: |
          version=$(sed -n 's/^claude_version=//p' tests/run)
          npm install --ignore-scripts --prefix "$RUNNER_TEMP" "@anthropic-ai/claude-code@$version"
          PINFOLD_TEST_CLAUDE=$(echo "$RUNNER_TEMP"/node_modules/@anthropic-ai/claude-code-darwin-*/claude)
          export PINFOLD_TEST_CLAUDE
          cargo test --locked -p pinfold --test portable -- --ignored claude::
      - name: Run a session through each job of launchd's
        if: runner.os == 'macOS'
        run: |
          cargo build --locked
          plutil -lint packaging/launchd/*.plist

          packaging/launchd/pinfold-launchd install target/debug
          target/debug/pinfold run -- true
          launchctl print "gui/$UID/io.pinfold.worker" | grep 'state = running'
          packaging/launchd/pinfold-launchd uninstall

          sudo packaging/launchd/pinfold-launchd install target/debug
          target/debug/pinfold doctor | grep 'through pinfoldd'
          target/debug/pinfold run -- true
          target/debug/pinfold audit verify
          sudo packaging/launchd/pinfold-launchd uninstall
      - name: Show what Seatbelt denied
        if: failure() && runner.os == 'macOS'
        run: log show --last 15m --style compact --predicate 'sender == "Sandbox"' | tail -500

  homebrew:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: |
          brew tap-new --no-git local/pinfold
          packaging/homebrew/formula "$(brew --repository local/pinfold)/Formula"
          brew install local/pinfold/pinfold
          brew test local/pinfold/pinfold
