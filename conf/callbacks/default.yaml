# No callbacks beyond those of every run. Add one with `+callbacks.NAME._target_=my.Callback`.
{}
