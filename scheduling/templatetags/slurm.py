from django import template

from scheduling.associations.installations import slurm_clusters

register = template.Library()


@register.simple_tag
def has_slurm() -> bool:
    return bool(slurm_clusters())
