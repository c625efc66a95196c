"""Personal data: the columns that hold it, and contact details typed into other columns."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import SideName
from jobrec.pipeline.schema.cells import trimmed
from jobrec.pipeline.schema.kinds import is_code, share

_ROLES = (
    "ceo|cto|cfo|coo|(co_?)?founder|president|director|owner|author|poster|recruiter|interviewer|supervisor|boss"
    "|manager|contact|hr|agent|consultant|referee|reference|person|employee|user|candidate|member|applicant|seeker"
)
_ON_BOTH_SIDES = (
    r"(^|_)(e_?mails?|(tele|cell)?phones?|telefono?n?|tel|fax|whatsapp|salutation|ssn|passport|password"
    r"|gender|sex[eo]?|sesso|genero|geschlecht|geslacht|plec|birth[a-z]*|dob|born|ethnicity|race|religion|marital"
    r"|disability|surname|forename|nickname|vorname|nachname|prenom|apellidos?|cognome|voornaam|achternaam)(_|$|\d)"
    rf"|(^|_)(first|last|middle|full|given|family|maiden|{_ROLES})_?s?_?(first|last|full)?_?name|(^|_)name_of_({_ROLES})"
    r"|(^|_)(ceo|(co_?)?founders?)$|^(recruiter|author|poster|interviewer|supervisor)$|(posted|created|updated)_?by"
    r"|(dateof|yearof|placeof)birth|emailaddress|phonenumber|hiring_?manager|contact_?person|ansprechpartner"
)
# Personal only in the users table: a posting's address, health plan or visa support is not about a person.
_OF_USERS = (
    r"^(first|last)$|^d_o_b|^(genre|genere|kon|login|handle)$|^(user|candidate|member)age$"
    r"|(^|_)(age(group|band|range|bracket|years)?|alter|edad|eta|idade|leeftijd|mobile?|cell|handy|ip|yob|pronouns?"
    r"|anrede|civilite|health|sante|salud|illness(es)?|diagnosis|visa|caste|faith|union|children|kids|married|contact"
    r"|dependa?e?nts|spouse|father|mother|iban|photo|avatar|linkedin|facebook|instagram|twitter)(_|$|\(|\d)"
    r"|phone|mobilen|(^|_)(add?ress?|street|strasse|direccion)|(estado|etat|stato)_?civil|medical_?info|origin$"
    r"|sponsorship|work_?eligib|residency_?status"
    r"|gender|geburts|naissance|nacimiento|nascita|nationalit|nacionalid|staatsang|citizen|ethni|racial|religi|sexual"
    r"|disab(ilit|led$)|handicap|behinder|discapacid|gesundheit|health(condition|status|issue)|neurodiver|lgbt"
    r"|medical_?(condition|history|status|note)|marital|(family|civil)_?status|familienstand|pregnan|veteran"
    r"|visa(status|type)|immigra|refugee|(work|residence)_?(permit|authori[sz]ation)|right_?to_?work|aufenthalt"
    r"|criminal|convict|politic|(national|tax)_?id|social_?security|emergency_?contact"
)
# A users column with "name" in it is personal, unless it also has one of _THINGS, as company_name does.
_NAME = r"name|(^|_)(nom|nombre|nome|naam|imie|nazwisko)(_|$)"
_THINGS = (
    "job|role|title|position|occupation|skill|tag|company|employer|org|team|depart|industry|sector|categor|field"
    "|school|universit|college|institut|degree|major|course|program|cert|language|city|town|state|region|country"
    "|location|area|plan|tier|level|type|group|segment|source|campaign|channel|status|device|browser"
)
_OF_POSTINGS = r"^(manager|owner|contact|point_of_contact|contactpersoon)$|(recruiter|contact)_?mobile|(^|_)lead_?name"
_GENDER = (
    r"(?i)^((fe)?male|(wo)?man|mrs?|miss|herr|frau|männlich|weiblich|homme|femme|hombre|mujer"
    r"|(masculin|f[eé]m[ie]nin)o?)\.?$"
)
_EMAIL = r"[^@\s,;|]+@[^@\s,;|]+\.[^@\s,;|]+"
_GAP = r"[\p{Zs}\p{Pd}()./]{0,3}"
# Seven digits or more. This also removes some ranges of years or of pay from free text.
_LONG_NUMBER = rf"\+?\(?\p{{Nd}}({_GAP}\p{{Nd}}){{6,}}"
_PHONE = rf"[+(]\d({_GAP}\d){{7,}}|\b0({_GAP}\d){{9,}}|\b\d{{3}}[-. ]?\d{{3}}[-. ]?\d{{4}}\b"


def has_personal_name(name: str, side: SideName) -> bool:
    """A nested column, such as `past_jobs.supervisor`, is also judged by its last part alone."""
    dotted = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    plain, pattern = dotted.replace(".", "_"), f"{_ON_BOTH_SIDES}|{_OF_POSTINGS if side == 'items' else _OF_USERS}"
    # `user_skills.name` is a skill's, but `job_seekers.name` is a person's.
    subject = re.sub(r"^[^.]*_(?=[^.]*\.)|jobseeker", "", dotted)
    is_own_name = side == "users" and re.search(_NAME, plain) and not re.search(_THINGS, subject)
    return bool(is_own_name or re.search(pattern, plain) or re.search(pattern, dotted.rpartition(".")[2]))


def is_personal(name: str, sample: pa.Array, side: SideName) -> bool:
    if has_personal_name(name, side) or share(sample, f"^{_EMAIL}$") > 0.5 or share(sample, _GENDER) > 0.5:
        return True
    initials = min(share(sample, "(?i)^m$"), share(sample, "(?i)^[fw]$")) > 0 and share(sample, "(?i)^[mfw]$") > 0.8
    return initials or (
        not is_code(name) and share(sample, f"^({_PHONE})$") > 0.5 and share(sample, r"^[\d./-]{1,10}$") < 0.5
    )


def has_email(text: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, _EMAIL)).as_py())


def without_contacts(text: pa.Array, is_free_text: bool) -> pa.Array:
    """Removes e-mail addresses and phone numbers. Outside free text, only numbers formatted like a phone's go."""
    pattern = f"{_EMAIL}|{_LONG_NUMBER if is_free_text else _PHONE}"
    return trimmed(pc.replace_substring_regex(text, pattern, " "))
