# A GitHub Actions workflow. The runner must have decodewatch, and reach both servers.
name: decodewatch gate
on:
  workflow_call:
    inputs:
      old-url: {type: string, required: true}
      new-url: {type: string, required: true}
    secrets:
      api-key: {required: false}
permissions: {contents: read}
jobs:
  gate:
    runs-on: self-hosted
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      # Any exit status but 0 fails the job: 1 is a worse server, and 3 too little evidence.
      - name: Compare the new server with the old one
        shell: bash
        env:
          OLD_URL: ${{ inputs.old-url }}
          NEW_URL: ${{ inputs.new-url }}
          # For a target with api_key_env = "CHAT_KEY".
          CHAT_KEY: ${{ secrets.api-key }}
        run: decodewatch gate "$OLD_URL" "$NEW_URL" --config decodewatch.toml --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
