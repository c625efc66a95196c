"""The places and job words of the generated board."""

from typing import NamedTuple


class Place(NamedTuple):
    city: str
    country: str
    region: int
    latitude: float
    longitude: float
    weight: float


PLACES = (
    Place("Stuttgart", "de", 1, 48.8, 9.2, 11),
    Place("Munich", "de", 2, 48.1, 11.6, 16),
    Place("Berlin", "de", 3, 52.5, 13.4, 7),
    Place("Potsdam", "de", 4, 52.4, 13.1, 1),
    Place("Bremen", "de", 5, 53.1, 8.8, 1),
    Place("Hamburg", "de", 6, 53.6, 10.0, 6),
    Place("Frankfurt", "de", 7, 50.1, 8.7, 9),
    Place("Rostock", "de", 8, 54.1, 12.1, 1),
    Place("Hanover", "de", 9, 52.4, 9.7, 5),
    Place("Cologne", "de", 10, 50.9, 7.0, 16),
    Place("Mainz", "de", 11, 50.0, 8.3, 2),
    Place("Saarbrücken", "de", 12, 49.2, 7.0, 1),
    Place("Leipzig", "de", 13, 51.3, 12.4, 3),
    Place("Magdeburg", "de", 14, 52.1, 11.6, 1),
    Place("Kiel", "de", 15, 54.3, 10.1, 2),
    Place("Erfurt", "de", 16, 51.0, 11.0, 1),
    Place("Vienna", "at", 0, 48.2, 16.4, 6),
    Place("Zürich", "ch", 0, 47.4, 8.5, 7),
    Place("Amsterdam", "non_dach", 0, 52.4, 4.9, 4),
)

# Career levels 1 to 6: the name in a profile, and how a title shows it.
LEVELS = {
    "student": "{} Intern",
    "entry": "Junior {}",
    "experienced": "{}",
    "senior": "Senior {}",
    "lead": "Lead {}",
    "executive": "Principal {}",
}

# Each trade's specialities, roles and skills. An occupation's name is a speciality and a role.
TRADES = (
    ("Backend Frontend Mobile Cloud", "Developer Engineer Architect", "java python react kotlin docker git linux apis"),
    ("Sales Account Retail Export", "Manager Representative Consultant", "negotiation crm leads pricing tenders demos"),
    ("Finance Tax Audit Payroll", "Analyst Accountant Specialist", "ifrs excel budgeting vat ledgers forecasting"),
    ("Marketing Brand Content Campaign", "Manager Strategist Coordinator", "seo copywriting events newsletters ads pr"),
    ("Mechanical Electrical Process Quality", "Engineer Technician Planner", "cad plc welding lean hydraulics testing"),
    ("Data Analytics Research Risk", "Scientist Analyst Engineer", "sql python statistics dashboards spark modelling"),
    ("Logistics Warehouse Fleet Purchasing", "Coordinator Planner Supervisor", "customs erp routing stock freight rfq"),
    ("HR Recruiting Training Benefits", "Partner Specialist Advisor", "interviews onboarding coaching sourcing policy"),
    ("Clinical Surgical Paediatric Geriatric", "Nurse Assistant Therapist", "triage hygiene charting rehab medication"),
    ("Product Graphic UX Motion", "Designer Researcher Consultant", "prototyping typography sketching video branding"),
    ("Legal Compliance Contracts Privacy", "Counsel Officer Advisor", "gdpr drafting litigation licensing governance"),
    ("Construction Site Rail Energy", "Manager Surveyor Inspector", "bim safety estimating permits scheduling cad"),
)  # fmt: skip
