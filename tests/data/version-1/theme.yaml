# No two states differ only as red does from green. The hues are from Okabe and Ito's palette.
extends: dark
colors:
  accent: "#56b4e9"
  active: "#56b4e9"
  occupancy: "#2f6f96"
  divergent: "#cc79a7"
  waiting: "#e8e8e8"
  faulted: "#ff8a3d"
  breakpoint: "#f0e442"
  changed: "#f0e442"
  warning: "#f0e442"
  keyword: "#cc79a7"
  type: "#56b4e9"
  string: "#e8d9a0"
  number: "#e69f00"
