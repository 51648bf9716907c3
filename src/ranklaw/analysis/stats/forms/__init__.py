"""The plain forms of the law over size. Each is a choice of --method."""

from ranklaw.analysis.stats.forms import floor, line

FORMS = {form.name: form for form in [line.FORM, floor.FORM]}
