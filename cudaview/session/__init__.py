"""The one debugger API, which the TUI and recipes both drive."""
