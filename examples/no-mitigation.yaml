# A run configuration under which a deadlock ends the run, rather than spill.
deadlock_mitigation: false
