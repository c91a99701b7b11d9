"""Every kind of fact, exhibit and advice, by subject. report/wording/ has a module of the same name for each."""
