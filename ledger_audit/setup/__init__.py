"""Set-up: the questions whose answers make a policy for a team's own sheet. `init` and the review app share them."""

from .plan import SetupPlan as SetupPlan
from .plan import plan_initial_setup as plan_initial_setup
from .plan import plan_preset as plan_preset
from .plan import plan_setup as plan_setup
from .questions import Question as Question
from .sheet import Sheet as Sheet
from .sheet import read_sheet as read_sheet
