"""An Intan RHS stimulation/recording controller, through the TCP interface of its program, RHX."""
