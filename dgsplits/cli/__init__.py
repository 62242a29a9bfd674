"""The `dgsplits` command. Each verb is a thin call of a public function, imported when it runs."""
