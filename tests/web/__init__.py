import tests.patient_watchdog  # noqa: F401
