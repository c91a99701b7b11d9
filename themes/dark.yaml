dark: true
colors:
  background: "#14171c"
  bar: "#232933"        # the header, the footer and dialogs
  selection: "#2f3a4a"  # the cursor's row
  text: "#d5dae2"
  muted: "#8891a0"
  border: "#414a58"
  accent: "#8bd450"
  active: "#8bd450"
  occupancy: "#4f7a3a"
  divergent: "#c9a0ff"
  waiting: "#6cb6ff"
  exited: "#6b7483"
  faulted: "#ff6b6b"
  breakpoint: "#ffb454"
  changed: "#ffd866"
  warning: "#ffb454"
  keyword: "#c9a0ff"
  type: "#6cb6ff"
  string: "#a5d6a7"
  number: "#f0a878"
  comment: "#8891a0"
