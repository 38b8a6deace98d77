jest --rootDir ../jest --config ../jest/package.json --no-cache --noStackTrace --silent --json |
  jq -r '.testResults[].assertionResults[] | "[\(.status | ascii_upcase)] \(.ancestorTitles + [.title] | join(" > "))"'
