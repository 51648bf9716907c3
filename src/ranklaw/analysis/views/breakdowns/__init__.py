"""The ways in which --by divides a measurement's tokens."""

from ranklaw.analysis.views.breakdowns import group, kind, position

BREAKDOWNS = {one.name: one for one in (group.BREAKDOWN, position.BREAKDOWN, kind.BREAKDOWN)}
